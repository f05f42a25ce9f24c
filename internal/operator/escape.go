package operator

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// replaceRunes passes swap each character that could act on a terminal or hide there, each invalid byte, and each of also.
func replaceRunes(text, also string, swap func(piece string) string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		piece := text[:size]
		if !strconv.IsPrint(r) || r == utf8.RuneError && size == 1 || strings.ContainsRune(also, r) ||
			unicode.Is(unicode.Other_Default_Ignorable_Code_Point, r) {
			piece = swap(piece)
		}
		out.WriteString(piece)
		text = text[size:]
	}
	return out.String()
}

// Escape makes text safe as one line of a terminal, with Go's escapes.
func Escape(text string) string {
	return replaceRunes(text, "", func(piece string) string {
		quoted := strconv.QuoteToASCII(piece)
		return quoted[1 : len(quoted)-1]
	})
}

// PrintKey returns a Redis key that is safe to print, and that ParseKeys reads back.
// It can use %XX for more bytes than Redis does, because a stored '%' always begins an escape.
func PrintKey(record string) string {
	return replaceRunes(record, `\'"`, func(piece string) (escaped string) {
		for _, b := range []byte(piece) {
			escaped += fmt.Sprintf("%%%02X", b)
		}
		return escaped
	})
}

var shellWord = regexp.MustCompile(`^[\pL\pN_%+,./:@-]+$`)

// ShellKey is PrintKey, in quotes if a shell would need them.
func ShellKey(record string) string { return ShellWord(PrintKey(record)) }

// ShellWord quotes text so that a shell passes it on unchanged. Characters that must be escaped need bash or zsh.
func ShellWord(text string) string {
	switch {
	case Escape(text) != text || strings.Contains(text, "'"):
		return "$'" + replaceRunes(text, `\'`, func(piece string) (escaped string) {
			for _, b := range []byte(piece) {
				escaped += fmt.Sprintf(`\x%02x`, b)
			}
			return escaped
		}) + "'"
	case shellWord.MatchString(text):
		return text
	}
	return "'" + text + "'"
}

// Text is a string that may not be UTF-8, which JSON cannot hold. There its invalid bytes read \xNN.
type Text string

// MarshalText implements encoding.TextMarshaler.
func (t Text) MarshalText() ([]byte, error) {
	if utf8.ValidString(string(t)) {
		return []byte(t), nil
	}
	return []byte(Escape(string(t))), nil
}

// WriteJSON writes v as one line. It also escapes what encoding/json leaves alone, such as DEL, C1 controls and bidi marks.
func WriteJSON(w io.Writer, v any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	_, err := fmt.Fprintln(w, replaceRunes(strings.TrimSuffix(line.String(), "\n"), "", func(piece string) (escaped string) {
		for _, unit := range utf16.Encode([]rune(piece)) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	}))
	return err
}
