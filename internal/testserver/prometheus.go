package testserver

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// PrometheusServer is a Prometheus that belongs to one test.
type PrometheusServer struct {
	tb  testing.TB
	url string
}

var listening = regexp.MustCompile(`Listening on.* address=(127\.0\.0\.1:[1-9]\d*)`)

// Prometheus starts a server that scrapes the targets, each a host:port, under the job's name, and evaluates a file of rules.
// It does both five times a second, though it takes about 5 s to begin scraping. It is stopped when the test ends.
func Prometheus(tb testing.TB, rules, job string, targets ...string) *PrometheusServer {
	tb.Helper()
	binary := Program(tb, "prometheus")
	dir, attr := serverDir(tb, "prometheus")
	ruleText, err := os.ReadFile(rules)
	endOn(tb, err)
	endOn(tb, os.WriteFile(filepath.Join(dir, "rules.yml"), ruleText, 0o644))
	config, err := json.Marshal(map[string]any{ // JSON is YAML.
		"global":         map[string]string{"scrape_interval": "200ms", "evaluation_interval": "200ms"},
		"rule_files":     []string{"rules.yml"},
		"scrape_configs": []any{map[string]any{"job_name": job, "static_configs": []any{map[string]any{"targets": targets}}}},
	})
	endOn(tb, err)
	endOn(tb, os.WriteFile(filepath.Join(dir, "config.yml"), config, 0o644))

	cmd := exec.Command(binary, "--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0")
	cmd.Dir, cmd.SysProcAttr = dir, attr
	log, err := serve(tb, cmd, func(log string) bool { return listening.MatchString(log) && strings.Contains(log, "Server is ready") })
	if err != nil {
		tb.Fatalf("start prometheus: %v", err)
	}
	return &PrometheusServer{tb, "http://" + listening.FindStringSubmatch(log)[1]}
}

// Program returns the path of a program that "make test" installs, such as promtool.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		missing(tb, err)
	}
	return path
}

// Sample is one series in the answer to a query.
type Sample struct {
	Labels map[string]string
	Value  string
}

// Query evaluates an expression now, and ends the test if Prometheus refuses it.
func (p *PrometheusServer) Query(expr string) (samples []Sample) {
	p.tb.Helper()
	response, err := http.PostForm(p.url+"/api/v1/query", url.Values{"query": {expr}})
	endOn(p.tb, err)
	defer response.Body.Close()
	var reply struct {
		Status, Error string
		Data          struct {
			Result []struct {
				Metric map[string]string
				Value  [2]any // a time, and a number as text
			}
		}
	}
	endOn(p.tb, json.NewDecoder(response.Body).Decode(&reply))
	if reply.Status != "success" {
		p.tb.Fatalf("%s: %s", expr, reply.Error)
	}
	for _, series := range reply.Data.Result {
		samples = append(samples, Sample{series.Metric, fmt.Sprint(series.Value[1])})
	}
	return samples
}
