// Command mutants shows that the tests of the protocol's rules can fail.
// It builds Larder with each rule removed, and expects that rule's test to catch it,
// and the checker to find a broken promise in the history of that rule's schedule.
// Run it from the module's root, with "make mutants". It changes no file.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// mutant removes one rule by replacing text that occurs once in a file.
// It must be caught by test, and by the checker in a case of TestSchedule. Either may be empty.
type mutant struct {
	test, schedule, file, old, new string
}

func (m mutant) String() string { return strings.TrimSpace(m.test + " " + m.schedule) }

// unoptimized shortens each rebuild, which is most of the time that a mutant takes.
const unoptimized = "-gcflags=./...=-N -l -dwarf=false"

var checkerOnly = flag.Bool("checker", false, "run only the schedules, and not the rules' own tests")

var brokenPromise = regexp.MustCompile(`promise broken: (.*) \(`)

func main() {
	flag.Parse()
	failed := false
	for _, m := range mutants {
		if !strings.Contains(m.String(), flag.Arg(0)) || *checkerOnly && m.schedule == "" {
			continue
		}
		if verdict, err := m.try(); err != nil {
			fmt.Printf("MISSED  %v: %v\n", m, err)
			failed = true
		} else {
			fmt.Printf("caught  %v%s\n", m, verdict)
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

func (m mutant) try() (verdict string, err error) {
	mutated, err := m.apply(".")
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "larder-mutant")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)

	source, overlay := filepath.Join(dir, "source"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {m.file: source}})
	if err = errors.Join(err, os.WriteFile(source, []byte(mutated), 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		return "", err
	}
	test := func(pattern string, packages ...string) string {
		args := []string{"test", "-overlay", overlay, unoptimized, "-vet=off", "-count=1", "-timeout=2m", "-run", pattern}
		cmd := exec.Command("go", append(args, packages...)...)
		cmd.Env = append(os.Environ(), "LARDER_REQUIRE_SERVERS=1")
		out, _ := cmd.CombinedOutput() // A failure is the hoped-for result, and the output tells which kind it was.
		return string(out)
	}
	if name, _, _ := strings.Cut(m.test, "/"); name != "" && !*checkerOnly {
		out := test("^"+m.test, ".", "./redisstore")
		hung := strings.Contains(out, "running tests:\n\t\t"+name) // A stranded flight blocks Close.
		if !hung && !strings.Contains(out, "--- FAIL: "+name) {
			return "", fmt.Errorf("the test did not fail:\n%s", out)
		}
	}
	if m.schedule == "" {
		return "", nil
	}
	out := test("^TestSchedule$/^"+m.schedule+"$", "./internal/chaos")
	broken := brokenPromise.FindStringSubmatch(out)
	if broken == nil {
		return "", fmt.Errorf("the checker found no broken promise:\n%s", out)
	}
	return ": breaks " + broken[1], nil
}
