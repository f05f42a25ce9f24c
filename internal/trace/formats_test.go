package trace

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/redisstore"
)

// describe gives each request as key or key=size, and then any error.
func describe(o Options, text string) string {
	var all []string
	for r, err := range o.Read(strings.NewReader(text)) {
		switch {
		case err != nil:
			all = append(all, "error: "+err.Error())
		case r.Sized:
			all = append(all, fmt.Sprint(r.Key, "=", r.Size))
		default:
			all = append(all, r.Key)
		}
	}
	return strings.Join(all, " ")
}

func TestTablesAsPeopleSaveThemGiveTheSameRequests(t *testing.T) {
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean":        "op,key,size\nr,a,1\n,b,20\n",
		"spreadsheet":  "\ufeffOp;KEY;Size;\r\nr;a;1;\r\n;;;\r\n\r\n;b;20;",
		"tabs":         "op\tkey\tsize\nr\ta\t1\n\tb\t20\n",
		"bars":         "op | key | size\nr | a | 1\nr | b | 20\n",
		"spaces":       "key   size\na     1\nb    20\n",
		"quoted":       `"op", "key", "size"` + "\n\"x,\ny\", \"a\", \"1\"\nr,b,20.0\n",
		"title":        "Reads, Monday\nsep=;\nop;key;size\nr;a;1\nr;b;20\n",
		"joined files": "\ufeffkey,size\na,1\n\ufeffkey,size\nb,20\n",
	} {
		for _, file := range []string{text, gzipped(t, text), string(encoder.EncodeAll([]byte(text), nil))} {
			if got := describe(Options{}, file); got != "a=1 b=20" {
				t.Errorf("%s: got %s", name, got)
			}
		}
	}
}

func TestOptionsAndRefusals(t *testing.T) {
	const get = `1700000000.000001 [0 [::1]:5] "GET" "a"` + "\n"
	for _, c := range []struct {
		options    Options
		text, want string
	}{
		{Options{Key: "ID", Size: "n"}, "id,n\na,1\n", "a=1"},
		{Options{Key: "2", Size: "1"}, "1,a\n2,b\n", "a=1 b=2"},
		{Options{IgnoreSizes: true}, "key,size\na,x\n", "a"},
		{Options{Format: Lines}, "a,1\nb,2\n", "a,1 b,2"},
		{Options{}, "Key\na\nb,c\nd\n", "a b,c d"},
		{Options{}, "a\nkey\nb,c\n", "a key b,c"},
		{Options{}, "OK\n" + get + "OK\n" + get + get[:37], "a a"},
		{Options{}, "OK\n", ""},

		{Options{}, "time,lbn\n1,2\n", `error: no key column: this seems to be a table, but nothing is named "key" in line 1, "time,lbn"`},
		{Options{}, "a\t1\nb\t2\n", "error: no key column"},
		{Options{}, "1 a 5\n2 b 5\n", "error: no key column"},
		{Options{}, "lbn\n" + strings.Repeat("1\n", 9), "error: no key column"},
		{Options{Key: "id"}, "a\nb\n", "error: no key column"},
		{Options{Key: "3"}, "a,1\n", "error: the columns are numbered from 1 to 2"},
		{Options{Size: "n"}, "key,size\na,1\n", "error: no size column"},
		{Options{}, "key,Key\na,b\n", "error: line 1 has two columns"},
		{Options{}, "key,size\n\na,1,024\n", "error: line 3 has 3 columns, not 2"},
		{Options{}, "key;size\na;1.000\n", `error: line 2: the size "1.000"`},
		{Options{}, "key,size\na,\x1b[2J\n", `error: line 2: the size "\x1b[2J"`},
		{Options{}, "key,size\n,1\n", "error: line 2: the key is empty"},
		{Options{}, "key,size\n\"a,1\nb,2\n", "error: line 2 is not CSV"},
		{Options{}, "node1: " + get, "error: line 1 is not MONITOR output"},
		{Options{}, get[:37] + "\n" + get, "error: line 1 is not MONITOR output"},
	} {
		got := describe(c.options, c.text)
		if got != c.want && (!strings.HasPrefix(c.want, "error") || !strings.HasPrefix(got, c.want)) {
			t.Errorf("%+v, %q: got %s, want %s", c.options, c.text, got, c.want)
		}
	}
}

func TestMonitorOutputOfARealServer(t *testing.T) {
	server, ctx := testserver.Redis(t), t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	rdb := server.Client()
	store, err := redisstore.New(rdb, redisstore.Options{})
	must(err)
	defer store.Close()
	cache, err := larder.New(larder.Options[int, int]{
		Name: "n", Store: store, TTL: time.Hour,
		Load: func(_ context.Context, k int) (int, error) { return k, nil },
	})
	must(err)
	defer cache.Close()
	must(store.Sync(ctx))
	// A server that lacks a script has the whole pipeline sent again, so the first read is left out of the capture.
	_, err = cache.Get(ctx, 6)
	must(err)

	conn, err := net.Dial("tcp", server.Addr)
	must(err)
	defer conn.Close()
	_, err = io.WriteString(conn, "MONITOR\r\n")
	must(err)
	monitor := bufio.NewReader(conn)
	capture, err := monitor.ReadString('\n')
	must(err)

	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	must(rdb.Set(ctx, "a", strings.Repeat("\x00", 1<<20), 0).Err())
	must(rdb.Get(ctx, "a").Err())
	must(rdb.MGet(ctx, `b" "c`, string(everyByte)).Err())
	must(rdb.HMGet(ctx, "h", "f", "g").Err())
	must(rdb.Eval(ctx, "redis.call('GET', 'scripted') return 1", nil).Err())

	_, err = cache.Get(ctx, 7)
	must(err)

	other := rdb.Conn()
	defer other.Close()
	must(other.Select(ctx, 1).Err())
	must(other.MGet(ctx, "a").Err())
	must(other.Echo(ctx, "the end").Err())
	for !strings.HasSuffix(capture, "\"the end\"\r\n") {
		line, err := monitor.ReadString('\n')
		must(err)
		capture += line
	}

	// redis-cli prints the same lines, less the protocol's framing.
	printed := strings.ReplaceAll(capture[1:], "\r\n+", "\n")
	want := []string{"a", `b" "c`, string(everyByte), "h", "scripted", "larder:n:7", "1\x00a"}
	for _, text := range []string{capture, printed} {
		if got, err := keys(strings.NewReader(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}
