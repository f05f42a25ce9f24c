package demo

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

const markup = `<script>"&`

func sampleReport() *Report {
	return &Report{
		Setup:    []Fact{{"Traffic", "trace " + markup}},
		PoolRate: 1000,
		Incidents: []IncidentResult{{
			Name: "deploy", Story: "all restart", Length: 4 * Tick, Mark: Mark{Label: "restart", At: Tick, For: 2 * Tick},
			Runs: []Result{
				{Contender: "LRU", Timeline: []int{10, 190}, PeakRate: 1900, P99: 615 * time.Millisecond, Notes: []string{markup}},
				{Contender: "Larder", Aftermath: &Aftermath{Pending: 7}},
			},
		}},
	}
}

func pageOf(t *testing.T, r *Report) string {
	t.Helper()
	var page strings.Builder
	if err := r.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestPlotPutsEachFigureInItsPlace(t *testing.T) {
	incident := sampleReport().Incidents[0]
	p := newPlot(incident, 1000)
	if p.Ticks != 4 || p.Ceiling != 2000 || p.Limit.At != 50 || p.Mark.At != 25 || p.MarkWidth != 50 {
		t.Errorf("got %+v, limit %v, mark %v", p, p.Limit, p.Mark)
	}
	if want := "0,1900 1,1900 1,100 2,100 2,2000 3,2000 3,2000 4,2000"; p.Lines[0].Points != want {
		t.Errorf("points = %q, want %q", p.Lines[0].Points, want)
	}
	if !slices.Contains(p.YAxis, label{"1,500", 25}) || !slices.Contains(p.XAxis, label{"0.3", 75}) {
		t.Errorf("axes = %v, %v", p.XAxis, p.YAxis)
	}

	incident.Length, incident.Runs[0].Timeline = Tick, []int{10, 190, 1}
	if p := newPlot(incident, 4000); p.Ticks != 2 || p.Limit != nil {
		t.Errorf("%d ticks and limit %v; want the late queries in view, and the limit out of it", p.Ticks, p.Limit)
	}
	if p := newPlot(IncidentResult{Runs: []Result{{}}}, 1000); p.Ticks < 1 || p.Ceiling < 1 {
		t.Errorf("a run with no queries has no room: %+v", p)
	}
}

func TestPageStandsAloneAndKeepsTextAsText(t *testing.T) {
	page := pageOf(t, sampleReport())
	for _, want := range []string{"All restart.", "<td>1,900</td>", "<td>615 ms</td>", "7 invalidations", "trace &lt;script&gt;", "(seconds)"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if found := regexp.MustCompile(`<script|src=|url\(|@import|href="[^#d]|ZgotmplZ`).FindString(page); found != "" {
		t.Errorf("the page has %q", found)
	}
}

// The manual cuts a plot out of the page by these lines.
func TestPlotIsAnSVGFileByItself(t *testing.T) {
	svg := regexp.MustCompile(`(?ms)^<svg id="plot-deploy".*?^</svg>$`).FindString(pageOf(t, sampleReport()))
	var root struct{ XMLName xml.Name }
	if err := xml.Unmarshal([]byte(svg), &root); err != nil || root.XMLName.Space != "http://www.w3.org/2000/svg" {
		t.Errorf("%v, %v in:\n%s", root, err, svg)
	}
}

func TestSaveReplacesALinksTargetAndKeepsItsMode(t *testing.T) {
	dir := t.TempDir()
	target, link := filepath.Join(dir, "target.html"), filepath.Join(dir, "link.html")
	if err := os.WriteFile(target, []byte(strings.Repeat("old", 10000)), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(target, link); err != nil {
		t.Skip(err)
	}
	for path, written := range map[string]string{link: target, filepath.Join(dir, "new.html"): filepath.Join(dir, "new.html")} {
		file, err := CheckPageFile(path, "")
		if err != nil {
			t.Fatal(err)
		}
		if err := file.Save(sampleReport()); err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile(written); err != nil || string(got) != pageOf(t, sampleReport()) {
			t.Errorf("%s does not hold the page: %v", written, err)
		}
	}
	if info, err := os.Stat(target); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the target is now %v, %v", info, err)
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) != 3 {
		t.Errorf("the directory has %v, %v; want 3 files", files, err)
	}
}
