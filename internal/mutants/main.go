// Command mutants shows that the tests of the protocol's rules can fail.
// It builds Larder with each rule removed, and expects that rule's test to catch it.
// Run it from the module's root, with "make mutants". It changes no file.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// mutant removes one rule by replacing text that occurs once in a file.
type mutant struct {
	test, file, old, new string
}

func main() {
	failed := false
	for _, m := range mutants {
		if len(os.Args) > 1 && !strings.Contains(m.test, os.Args[1]) {
			continue
		}
		if err := m.try(); err != nil {
			fmt.Printf("MISSED  %s: %v\n", m.test, err)
			failed = true
		} else {
			fmt.Printf("caught  %s\n", m.test)
		}
	}
	if failed {
		os.Exit(1)
	}
}

func (m mutant) apply(root string) (string, error) {
	source, err := os.ReadFile(filepath.Join(root, m.file))
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), m.old); n != 1 {
		return "", fmt.Errorf("%s has %q %d times, not once", m.file, m.old, n)
	}
	return strings.Replace(string(source), m.old, m.new, 1), nil
}

func (m mutant) try() error {
	mutated, err := m.apply(".")
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "larder-mutant")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	source, overlay := filepath.Join(dir, "source"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {m.file: source}})
	if err = errors.Join(err, os.WriteFile(source, []byte(mutated), 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		return err
	}
	cmd := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-run", "^"+m.test, ".", "./redisstore")
	cmd.Env = append(os.Environ(), "LARDER_REQUIRE_SERVERS=1")
	out, _ := cmd.CombinedOutput() // A failure is the hoped-for result, and the output tells which kind it was.
	if name, _, _ := strings.Cut(m.test, "/"); !strings.Contains(string(out), "--- FAIL: "+name) {
		return fmt.Errorf("the test did not fail:\n%s", out)
	}
	return nil
}
