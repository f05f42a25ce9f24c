package doctest

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestSnippets(t *testing.T) { eachPage(t, mustLoadPackages(t).check) }

func TestFaultsInSnippetsAreFound(t *testing.T) {
	const hidden = "<!-- go\nvar (\nc *larder.Cache[int, string]\nn int\n)\nfunc f() int\n-->\n" // lines 1 to 7
	for name, c := range map[string]struct{ code, want string }{
		"statements":       {"v, err := c.Get(ctx, f())\nif x := n; x > 0 {\nreturn err\n}", ""},
		"mixed":            {"type T struct{}\nfunc (T) M() {}\nt := T{}\nvar u = t\nu.M()", ""},
		"declared again":   {"var n string\n```\n```go\nc.Set(ctx, 1, n)", ""},
		"explicit import":  {"import \"math/rand/v2\"\nn = rand.IntN(2)", ""},
		"wrong type":       {"n++\nc.Get(ctx, \"1\")", "x.md:10: cannot use"},
		"no such option":   {"func g() {\n_ = redisstore.Options{Lag: 1}\n}", "x.md:10: unknown field Lag"},
		"syntax":           {"n++\nTTL: time.Second,", "x.md:10"},
		"unclosed":         {"if n > 0 {", "x.md:"},
		"unknown package":  {"yaml.Marshal(n)", "x.md:9: undefined: yaml"},
		"whole file":       {"package main\nfunc main() { fmt.Println() }", "x.md:10: undefined: fmt"},
		"unused in a file": {"package main\nimport \"os\"", "x.md:10: \"os\" imported and not used"},
	} {
		faults := mustLoadPackages(t).check(parsePage("x.md", hidden+"```go\n"+c.code+"\n```\n"))
		if got := strings.Join(faults, "\n"); !strings.HasPrefix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

var (
	wholeFile    = regexp.MustCompile(`^(\s|//.*\n)*package `)
	majorVersion = regexp.MustCompile(`/v\d+$`)
	qualifier    = regexp.MustCompile(`(\w+)\.[A-Z]`)
	// What the compiler refuses, but a fragment may do.
	tolerated = regexp.MustCompile(`and not used|missing function body|func .* must have a body`)
)

// check returns the faults of a page's blocks.
func (p *packages) check(pg page) (faults []string) {
	scope := []decl{
		{names: []string{"ctx"}, text: "var ctx context.Context\n"},
		{names: []string{"err"}, text: "var err error\n"},
	}
	for _, b := range pg.blocks {
		source := fmt.Sprintf("//line %s:%d\n%s", pg.name, b.line, b.text)
		whole := wholeFile.MatchString(b.text)
		if !whole {
			decls, statements := split(pg.name, b)
			for _, d := range decls {
				scope = slices.DeleteFunc(scope, func(old decl) bool { return slices.ContainsFunc(d.names, old.declares) })
			}
			scope = append(scope, decls...)
			source = p.assemble(scope, statements)
		}
		fset := token.NewFileSet()
		file, err := parser.ParseFile(fset, "", source, parser.SkipObjectResolution)
		if err != nil {
			faults = append(faults, err.Error())
			continue
		}
		config := types.Config{Importer: p, Error: func(err error) {
			e, _ := errors.AsType[types.Error](err)
			// An earlier block has been checked already, against the declarations of its own time.
			at := fset.Position(e.Pos)
			if earlier := at.Filename == pg.name && at.Line < b.line; whole || !earlier && !tolerated.MatchString(e.Msg) {
				faults = append(faults, err.Error())
			}
		}}
		_, _ = config.Check("snippet", fset, []*ast.File{file}, nil) // config.Error has had every error
	}
	return faults
}

func (d decl) declares(name string) bool { return slices.Contains(d.names, name) }

// assemble makes a file of declarations and statements, with the imports that they imply.
func (p *packages) assemble(scope []decl, statements string) string {
	var implied, imports, body string
	taken := map[string]bool{}
	for _, d := range scope {
		if d.isImport {
			imports += d.text
		} else {
			body += d.text
		}
		for _, name := range d.names {
			taken[name] = true
		}
	}
	body += "func _() (_ error) {\n" + statements + "return }\n"
	for _, m := range qualifier.FindAllStringSubmatch(body, -1) {
		if path, ok := p.implied[m[1]]; ok && !taken[m[1]] {
			taken[m[1]] = true
			implied += fmt.Sprintf("import %q\n", path)
		}
	}
	return "package snippet\n" + implied + imports + body
}
