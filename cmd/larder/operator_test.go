package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/operator"
	"github.com/larder/larder/internal/testserver"
)

func oneServer(t *testing.T) (*fleet, *testserver.Server) {
	server := testserver.Redis(t)
	return newFleet(t, server.Client(), "--redis=redis://"+server.Addr), server
}

// plant has a real cache store a value under the key "k".
func plant[V any](f *fleet, name string, codec larder.Codec[V], value V) {
	cache := newCache(f, larder.Options[string, V]{Name: name, Codec: codec, Load: func(context.Context, string) (V, error) { return value, nil }})
	_, err := cache.Get(f.Context(), "k")
	must(f.T, err)
}

func TestInspectShowsValues(t *testing.T) {
	f, _ := oneServer(t)
	plant(f, "mixed", nil, struct {
		At     time.Time
		ByID   map[int]float64
		Any    any
		Binary []byte
	}{time.Unix(1e9, 0).UTC(), map[int]float64{7: math.NaN()}, int64(3), []byte{0, 1}})
	f.larder(0, "inspect", "mixed", "k", "--json").has(`{"At":"2001-09-09T01:46:40Z","ByID":{"7":"NaN"},"Any":["type int64",3],"Binary":"0x0001"}`)

	plant(f, "json", larder.JSON[map[string]string](), map[string]string{"a": "b\u202e"})
	f.larder(0, "inspect", "json", "k").has("value     json", `"a": "b\u202e"`)

	plant(f, "long", nil, strings.Repeat("tea ", 5000))
	if out := f.larder(0, "inspect", "long", "k").has("20 KiB decoded", "--full shows"); len(out.text) > 2*valueLimit {
		t.Errorf("printed %d bytes", len(out.text))
	}
	f.larder(0, "inspect", "long", "k", "--full").has(strings.Repeat("tea ", 5000))
}

func TestInspectJudgesEntries(t *testing.T) {
	f, server := oneServer(t)
	admin := server.Client()
	const record = "larder:product:acme:1"
	f.load("acme", 1)
	var report operator.Inspection
	f.larder(0, "inspect", record, "--json").decode(&report)
	schema := string(report.Entries[0].Schema)
	h, _ := format.ParseHeader(admin.HGet(t.Context(), record, format.HeaderField+schema).Val())
	set := func(field, text string) { must(t, admin.HSet(t.Context(), record, field+schema, text).Err()) }

	h.Expires = h.Loaded
	set(format.HeaderField, h.String())
	f.larder(0, "inspect", record).has("state     stale", "of its stale window")
	h.KeepUntil = h.Loaded
	set(format.HeaderField, h.String())
	f.larder(exitNoEntry, "inspect", record).has("state     expired")
	set(format.ValueField, "damaged")
	set(format.OutcomeField, "1 stamp era 0 failed "+hostile)
	f.larder(exitNoEntry, "inspect", record).has("fails the checksum", "last load failed")
	must(t, f.products.Clear(t.Context()))
	f.load("acme", 2)
	f.larder(exitNoEntry, "inspect", record).has("earlier era")

	loading, finish := make(chan struct{}), make(chan struct{})
	opts := larder.Options[int, int]{Name: "slow", NotFoundTTL: time.Hour, Load: func(context.Context, int) (int, error) {
		close(loading)
		<-finish
		return 0, larder.ErrNotFound
	}}
	slow, done := newCache(f, opts), make(chan struct{})
	go func() {
		_, _ = slow.Get(t.Context(), 1)
		close(done)
	}()
	<-loading
	f.larder(exitNoEntry, "inspect", "slow", "1").has("is held, for a load")
	close(finish)
	<-done
	f.larder(0, "inspect", "slow", "1").has("ErrNotFound")

	// A later build has another schema.
	must(t, slow.Close())
	opts.Version, opts.Load = "2", func(context.Context, int) (int, error) { return 7, nil }
	_, err := newCache(f, opts).Get(t.Context(), 1)
	must(t, err)
	f.larder(0, "invalidate", "slow", "--tag=any")
	f.larder(0, "inspect", "slow", "1").has("voids every cached absence", "fresh: void if the cache has no Options.Tags", "  7\n")
}

func TestKeysCanBePastedAndAreNotGuessed(t *testing.T) {
	f, server := oneServer(t)
	w := f.watch(1, "product")
	f.load(hostile, 1)
	f.larder(0, "invalidate", "product", "--tag", "unrelated"+hostile)
	f.larder(0, "inspect", "product", hostile, "1", "--json").has(`"state":"fresh"`)
	f.larder(exitUnknownCache, "invalidate", "prodcut", "acme", "1").has("seems unknown", "larder:product")
	f.larder(0, "invalidate", "product", hostile, "1")
	w.sees(" key ", 1)
	if strings.Contains(w.out.String(), "prodcut") {
		t.Error("watch showed another cache")
	}

	f.load(hostile, 1)
	_, line, _ := strings.Cut(w.out.String(), " key ")
	printed := strings.Fields(line)[0]
	if word, err := exec.CommandContext(t.Context(), "sh", "-c", "printf %s "+printed).Output(); err == nil {
		f.larder(0, "inspect", string(word)).has(printed, "state     fresh")
	} else {
		t.Errorf("a shell cannot read %s: %v", printed, err)
	}
	f.load("acme", -1)
	f.larder(0, "inspect", "--", "product", "acme", "-1")
	f.load("café", 1)
	for _, asRedisCLI := range []string{`"larder:product:caf\xc3\xa9:1"`, `larder:product:caf\xc3\xa9:1`, "larder:product:café:1"} {
		f.larder(0, "inspect", asRedisCLI).has("tea of café")
	}

	before := f.load("a:b", 1)
	for _, guess := range [][]string{{"a%3Ab:1"}, {"a%3Ab", "1"}, {"larder:product:a%3Ab:1"}} {
		f.larder(exitUsage, append([]string{"invalidate", "product"}, guess...)...).has("larder invalidate larder:product:a%3Ab:1\n")
		f.larder(exitNoEntry, append([]string{"inspect", "product"}, guess...)...).has("larder inspect larder:product:a%3Ab:1\n")
	}
	f.larder(0, "invalidate", "product", "a%3Ab", "1", "--literal").has("a%253Ab:1", "no record of it", "another key of this cache")
	if f.load("a:b", 1) != before {
		t.Error("a guess invalidated the key")
	}
	f.larder(0, "invalidate", "product", "a:b", "1")
	f.larder(exitUnknownCache, "inspect", "product", "acme", "1", "--prefix=shop").has("larder:product")
	as(t, "--redis=redis://"+server.Addr+"/3").larder(exitUnknownCache, "inspect", "product", "acme", "1").has("with keys: db0")
}

func TestWatchReportsGapsAndEndsWithItsPipe(t *testing.T) {
	f, server := oneServer(t)
	admin := server.Client()
	w := f.watch(1, "--json")
	must(t, admin.ClientKillByFilter(t.Context(), "type", "pubsub").Err())
	w.sees(`"event":"reconnected"`, 1)
	must(t, admin.Publish(t.Context(), "larder:#events:0", hostile).Err())
	w.sees(`"event":"unknown"`, 1)

	reader, writer, err := os.Pipe()
	must(t, err)
	defer writer.Close()
	must(t, reader.Close())
	if code := run(t.Context(), append([]string{"watch", "--json"}, f.flags...), streams{out: writer}); code != 0 {
		t.Errorf("exit %d", code)
	}
}

func TestDoctorFindsTroubleAndWritesNothing(t *testing.T) {
	f, server := oneServer(t)
	admin := server.Client()
	noise := make([]byte, 100<<10)
	rand.Read(noise)
	plant(f, "big", nil, noise)
	f.load("acme", 1)
	must(t, f.products.InvalidateTags(t.Context(), "other"))
	changes := func() string {
		return admin.InfoMap(t.Context(), "persistence").Item("Persistence", "rdb_changes_since_last_save")
	}
	before := changes()
	f.larder(0, "doctor", "--oversize=64KiB").has("warning  entries       1 of 2 are over 64 KiB", "larder:big:k takes", "MaxValueBytes", "1 subscribed")
	f.larder(0, "inspect", "product", "acme", "1")
	f.larder(exitUnknownCache, "inspect", "absent", "1")
	if after := changes(); after != before || after == "" {
		t.Errorf("the count of writes went from %q to %q", before, after)
	}
	f.larder(0, "doctor", "--prefix=shop").has("warning  listeners")

	var filler []any
	for i := range 2000 {
		filler = append(filler, strconv.Itoa(i), "")
	}
	must(t, admin.MSet(t.Context(), filler...).Err())
	must(t, admin.ConfigResetStat(t.Context()).Err())
	f.larder(0, "doctor", "--sample=300").has("in a sample")
	output{t, admin.Info(t.Context(), "commandstats").Val()}.has("cmdstat_scan:calls=3,")

	for _, c := range []struct {
		limit, policy string
		level         operator.Level
		code          int
	}{{"1gb", "allkeys-lru", operator.OK, 0}, {"1gb", "volatile-ttl", operator.Warning, 0}, {"1gb", "noeviction", operator.Warning, 0}, {"1", "noeviction", operator.Problem, exitProblems}} {
		must(t, admin.ConfigSet(t.Context(), "maxmemory-policy", c.policy).Err())
		must(t, admin.ConfigSet(t.Context(), "maxmemory", c.limit).Err())
		f.larder(c.code, "doctor", "--json").has(fmt.Sprintf(`"check":"memory","level":%q`, c.level))
	}
}
