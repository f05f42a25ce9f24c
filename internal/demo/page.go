package demo

import (
	"embed"
	"html/template"
	"io"
	"unicode"
	"unicode/utf8"
)

//go:embed page.html plot.svg
var templates embed.FS

// WriteHTML writes the report as one page that needs no network and no script.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := template.New("page.html").Funcs(template.FuncMap{
		"columns":    func() []column { return columns },
		"plot":       func(incident IncidentResult) plot { return newPlot(incident, r.PoolRate) },
		"capitalize": capitalize,
	}).ParseFS(templates, "*")
	if err != nil {
		return err
	}
	return page.Execute(w, r)
}

func capitalize(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}
