package doctest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../../.."

// A page is a Markdown file, split into Go and prose.
type page struct {
	name   string // relative to the repository's root
	blocks []block
	prose  []string // by line, with code left blank
}

// A block is a piece of Go, and the line of its page on which it begins.
type block struct {
	line int
	text string
}

var fence = regexp.MustCompile("^[ >]*(```+|~~~+|<!--) *(\\w*)")

func parsePage(name, text string) page {
	p := page{name: name}
	var closer string // what ends the fence or comment that is open
	var inGo bool
	for i, line := range strings.Split(text, "\n") {
		prose := ""
		switch m := fence.FindStringSubmatch(line); {
		case closer != "" && strings.HasPrefix(strings.TrimLeft(line, " >"), closer):
			closer = ""
		case closer != "":
			if inGo {
				p.blocks[len(p.blocks)-1].text += strings.TrimLeft(line, " >") + "\n"
			}
		case m != nil && (m[1] != "<!--" || m[2] == "go"):
			closer = strings.Replace(m[1], "<!--", "-->", 1)
			if inGo = strings.EqualFold(m[2], "go") || strings.EqualFold(m[2], "golang"); inGo {
				p.blocks = append(p.blocks, block{line: i + 2})
			}
		default:
			prose = line
		}
		p.prose = append(p.prose, prose)
	}
	return p
}

func readPage(name string) (page, error) {
	text, err := os.ReadFile(filepath.Join(root, name))
	return parsePage(name, string(text)), err
}

// eachPage runs check on every page, and fails with what it returns.
func eachPage(t *testing.T, check func(page) []string) {
	t.Helper()
	for _, dir := range []string{".", "docs"} {
		paths, err := filepath.Glob(filepath.Join(root, dir, "*.md"))
		if err != nil || len(paths) == 0 {
			t.Fatalf("no pages in %s: %v", dir, err)
		}
		for _, path := range paths {
			t.Run(filepath.Base(path), func(t *testing.T) {
				p, err := readPage(filepath.Join(dir, filepath.Base(path)))
				if err != nil {
					t.Fatal(err)
				}
				for _, fault := range check(p) {
					t.Error(fault)
				}
			})
		}
	}
}
