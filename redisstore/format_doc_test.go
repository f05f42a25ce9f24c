package redisstore

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/format"
)

// These tests run the scripts and commands that docs/format.md gives to other languages.

type formatPage struct {
	t     *testing.T
	text  string
	homes []string
}

func readFormatPage(t *testing.T) formatPage {
	text, err := os.ReadFile("../docs/format.md")
	check(t, err)
	p := formatPage{t: t, text: string(text)}
	p.homes = strings.Fields(p.find(`homes="([^"]*)"`))
	return p
}

func (p formatPage) find(pattern string) string {
	p.t.Helper()
	m := regexp.MustCompile(pattern).FindStringSubmatch(p.text)
	if m == nil {
		p.t.Fatalf("docs/format.md has nothing like %s", pattern)
	}
	return m[1]
}

// run runs the page's command that sends the verb, as the shell and redis-cli would.
func (p formatPage) run(client redis.UniversalClient, verb string) {
	p.t.Helper()
	cli := "redis-cli"
	if _, ok := client.(*redis.ClusterClient); ok {
		cli += " -c"
	}
	line, homes := p.find(cli+` --eval (.* '1 `+verb+` .*)`), p.homes
	if !strings.Contains(line, "$n") {
		homes = homes[:1]
	}
	for _, home := range homes {
		var words []string
		for _, word := range regexp.MustCompile(`'[^']*'|\S+`).FindAllString(strings.ReplaceAll(line, "$n", home), -1) {
			words = append(words, strings.Trim(word, `'"`))
		}
		script, comma := p.find("```lua\n(-- "+words[0]+"[^`]*)"), slices.Index(words, ",")
		check(p.t, client.Eval(p.t.Context(), script, words[1:comma], words[comma+1:]).Err())
	}
}

// checkInvalidations plays each command against a cached value, and then against a load of the old row.
func (p formatPage) checkInvalidations(f *fleet, client redis.UniversalClient, s *Store) {
	type key struct{ Tenant, ID string }
	t, ours, theirs := p.t, key{"acme", "42"}, key{"globex", "42"}
	c := open(t, s, larder.Options[key, string]{
		Name: "product",
		Load: func(ctx context.Context, k key) (string, error) { return f.load(ctx, k.Tenant) },
		Tags: func(k key, _ string) []string { return []string{"tenant:" + k.Tenant} },
	})
	get := func(k key) *call { return begin(t, func() (string, error) { return c.Get(t.Context(), k) }) }
	change := func(verb, value string) {
		f.write(ours.Tenant, value)
		p.run(client, verb)
		check(t, s.Sync(t.Context()))
	}
	f.write(ours.Tenant, "v0")
	f.write(theirs.Tenant, "v0")
	get(ours).want("v0")
	get(theirs).want("v0")

	for _, verb := range []string{format.VerbDrop, format.VerbTags, format.VerbClear} {
		loads := f.loadCount()
		change(verb, verb+" 1")
		get(ours).want(verb + " 1")
		get(theirs).want("v0")
		if verb == format.VerbClear {
			loads++
		}
		f.wantLoads(loads + 1)

		change(verb, verb+" 2")
		held := f.holdLoad()
		early := get(ours)
		held.await()
		change(verb, verb+" 3")
		held.open()
		_, err := early.result()
		check(t, err)
		get(ours).want(verb + " 3")
	}
}

func TestDocumentedCommandsInvalidateOnOneServer(t *testing.T) {
	f := newFleet(t)
	readFormatPage(t).checkInvalidations(f, f.redis, f.start().store)
}

func TestDocumentedCommandsInvalidateOnACluster(t *testing.T) {
	f := newClusterFleet(t, 0)
	page := readFormatPage(t)
	tags := format.HomeTags()
	equal(t, "homes", "{"+strings.Join(page.homes, "}{")+"}", strings.Join(tags[:], ""))
	page.checkInvalidations(f.fleet, closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: f.Addrs()})), f.join().store)
}
