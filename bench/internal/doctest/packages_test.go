package doctest

import (
	"fmt"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

const module = "github.com/larder/larder"

// packages gives snippets the compiler's export data.
type packages struct {
	types.Importer
	implied map[string]string // import paths, by package name
	exports map[string]string // files, by import path
}

var loadPackages = sync.OnceValues(func() (*packages, error) {
	file, err := parser.ParseFile(token.NewFileSet(), "imports.go", nil, parser.ImportsOnly)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, spec := range file.Imports {
		paths = append(paths, strings.Trim(spec.Path.Value, `"`))
	}
	// The packages at the top of the repository are implied too, listed or not.
	sources, err := filepath.Glob(filepath.Join(root, "*", "*.go"))
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		if !strings.HasSuffix(source, "_test.go") {
			paths = append(paths, module+"/"+filepath.Base(filepath.Dir(source)))
		}
	}
	p := &packages{exports: map[string]string{}}
	p.Importer = importer.ForCompiler(token.NewFileSet(), "gc", p.open)
	p.implied, err = p.build(paths...)
	return p, err
})

func mustLoadPackages(t *testing.T) *packages {
	t.Helper()
	p, err := loadPackages()
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *packages) open(path string) (io.ReadCloser, error) {
	if p.exports[path] == "" {
		if _, err := p.build(path); err != nil {
			return nil, err
		}
	}
	return os.Open(p.exports[path])
}

// build compiles packages, and returns their paths by name.
func (p *packages) build(paths ...string) (map[string]string, error) {
	args := []string{"list", "-export", "-f", "{{.Name}} {{.ImportPath}} {{.Export}}"}
	// The build cache already holds most of them, in the mode that this test was built in.
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	var stderr strings.Builder
	cmd := exec.Command("go", slices.Concat(args, []string{"--"}, paths)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w\n%s", err, &stderr)
	}
	byName := map[string]string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3)
		byName[fields[0]], p.exports[fields[1]] = fields[1], fields[2]
	}
	return byName, nil
}
