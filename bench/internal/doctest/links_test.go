package doctest

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestLinks(t *testing.T) { eachPage(t, brokenLinks) }

func TestBrokenLinksAreFound(t *testing.T) {
	got := brokenLinks(parsePage("docs/x.md", strings.Join([]string{
		"## What `ErrPending` means, in short",
		"[a](#what-errpending-means-in-short) [b](../README.md#limits) [c](../examples) [d](https://example.com/x.md) `f[int](x)`",
		"[e](none.md)",
		"[f](../README.md#none) ![g](none.svg)",
		"[h]: #none",
	}, "\n")))
	want := []string{
		"docs/x.md:3: none.md: no such file",
		"docs/x.md:4: ../README.md#none: no such heading",
		"docs/x.md:4: none.svg: no such file",
		"docs/x.md:5: #none: no such heading",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

var (
	link        = regexp.MustCompile(`(?:\]\(|^\[[^\]]+\]: +|(?:src|href)=")([^)"\s]+)`)
	codeSpan    = regexp.MustCompile("`[^`]*`")
	heading     = regexp.MustCompile(`^#+ +(.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func brokenLinks(p page) (faults []string) {
	for i, line := range p.prose {
		for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
			if fault := p.follow(m[1]); fault != "" {
				faults = append(faults, fmt.Sprintf("%s:%d: %s: %s", p.name, i+1, m[1], fault))
			}
		}
	}
	return faults
}

// follow returns what is wrong with a link, if anything.
func (p page) follow(target string) string {
	u, err := url.Parse(target)
	if err != nil {
		return err.Error()
	}
	if u.IsAbs() {
		return ""
	}
	if u.Path != "" {
		name := filepath.Join(filepath.Dir(p.name), u.Path)
		if _, err := os.Stat(filepath.Join(root, name)); err != nil {
			return "no such file"
		}
		if filepath.Ext(name) != ".md" {
			return ""
		}
		if p, err = readPage(name); err != nil {
			return err.Error()
		}
	}
	if u.Fragment != "" && !p.anchors()[u.Fragment] {
		return "no such heading"
	}
	return ""
}

// anchors names the page's headings as GitHub does.
func (p page) anchors() map[string]bool {
	anchors := map[string]bool{}
	for _, line := range p.prose {
		if m := heading.FindStringSubmatch(line); m != nil {
			base := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")
			anchor := base
			for n := 1; anchors[anchor]; n++ {
				anchor = fmt.Sprintf("%s-%d", base, n)
			}
			anchors[anchor] = true
		}
	}
	return anchors
}
