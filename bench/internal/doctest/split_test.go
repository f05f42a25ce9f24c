package doctest

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"path"
	"strings"
)

// A decl is one top-level declaration.
type decl struct {
	names    []string
	text     string
	isImport bool
}

// split sorts a block into declarations and statements. Each carries a directive that gives its place on the page.
func split(pageName string, b block) (decls []decl, statements string) {
	var withVars string
	var vars []decl
	for _, piece := range pieces(b) {
		text := fmt.Sprintf("//line %s:%d\n%s\n", pageName, piece.line, piece.text)
		source := "package p;" + piece.text
		fset := token.NewFileSet()
		file, err := parser.ParseFile(fset, "", source, parser.SkipObjectResolution)
		if err != nil || len(file.Decls) != 1 {
			statements += text
			withVars += text
			continue
		}
		group, ok := file.Decls[0].(*ast.GenDecl)
		if !ok {
			decls = append(decls, decl{names: declared(file.Decls[0]), text: text})
			continue
		}
		if group.Tok == token.CONST { // iota holds these together
			decls = append(decls, decl{names: declared(group), text: text})
			continue
		}
		for _, spec := range group.Specs {
			from, to := fset.Position(spec.Pos()), fset.Position(spec.End())
			d := decl{
				names:    declared(spec),
				text:     fmt.Sprintf("//line %s:%d\n%s %s\n", pageName, piece.line+from.Line-1, group.Tok, source[from.Offset:to.Offset]),
				isImport: group.Tok == token.IMPORT,
			}
			if group.Tok == token.VAR {
				vars = append(vars, d)
				withVars += d.text
			} else {
				decls = append(decls, d)
			}
		}
	}
	if statements != "" {
		return decls, withVars
	}
	return append(decls, vars...), ""
}

// pieces cuts a block at each line that ends a statement or declaration outside any bracket.
func pieces(b block) (all []block) {
	var s scanner.Scanner
	file := token.NewFileSet().AddFile("", -1, len(b.text))
	s.Init(file, []byte(b.text), nil, 0) // the parser reports any errors
	for depth, start := 0, token.NoPos; ; {
		pos, tok, lit := s.Scan()
		if !start.IsValid() {
			start = pos
		}
		switch {
		case tok == token.LPAREN || tok == token.LBRACE || tok == token.LBRACK:
			depth++
		case tok == token.RPAREN || tok == token.RBRACE || tok == token.RBRACK:
			depth--
		case tok == token.EOF && start == pos:
			return all
		case tok == token.EOF || tok == token.SEMICOLON && lit == "\n" && depth == 0:
			all = append(all, block{b.line + file.Line(start) - 1, b.text[file.Offset(start):file.Offset(pos)]})
			start = token.NoPos
		}
	}
}

func declared(node ast.Node) (names []string) {
	switch n := node.(type) {
	case *ast.FuncDecl:
		if n.Recv.NumFields() > 0 {
			return []string{strings.TrimPrefix(types.ExprString(n.Recv.List[0].Type), "*") + "." + n.Name.Name}
		}
		return []string{n.Name.Name}
	case *ast.GenDecl:
		for _, spec := range n.Specs {
			names = append(names, declared(spec)...)
		}
	case *ast.TypeSpec:
		return []string{n.Name.Name}
	case *ast.ValueSpec:
		for _, name := range n.Names {
			names = append(names, name.Name)
		}
	case *ast.ImportSpec:
		if n.Name != nil {
			return []string{n.Name.Name}
		}
		return []string{path.Base(majorVersion.ReplaceAllString(strings.Trim(n.Path.Value, `"`), ""))}
	}
	return names
}
