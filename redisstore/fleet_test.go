package redisstore

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
)

// patience is how long a test waits for something that must happen. It is no timing target.
const patience = 20 * time.Second

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	logging.Disable()
	// go-redis probes a server that refused it once a second, and notices Close only then.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

type options = larder.Options[string, string]

// fleet is one Redis and one source, for processes to share.
type fleet struct {
	t      *testing.T
	server *testserver.Server
	redis  *redis.Client // the test's own view
	// storeOptions has times so long that only a test's own steps make anything lapse.
	storeOptions Options

	mu           sync.Mutex // guards the source: the fields below
	rows         map[string]string
	loads        int
	holds        []*gate
	laggingUntil time.Time
}

func newFleet(t *testing.T, serverArgs ...string) *fleet {
	t.Parallel()
	server := testserver.Redis(t, serverArgs...)
	f := fleetOn(t, server)
	f.redis = server.Client()
	for _, s := range allScripts { // Or a held pipeline would be the one that finds them missing.
		check(t, f.redis.ScriptLoad(t.Context(), s.source).Err())
	}
	return f
}

func fleetOn(t *testing.T, server *testserver.Server) *fleet {
	return &fleet{t: t, server: server, rows: map[string]string{}, storeOptions: Options{MaxLag: time.Hour, Timeout: time.Hour, Logger: quiet}}
}

// write changes the source and tells nobody.
func (f *fleet) write(key, value string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rows[key] = value
}

// holdLoad holds the next load, after it has read the source.
func (f *fleet) holdLoad() *gate {
	g := newGate(f.t)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.holds = append(f.holds, g)
	return g
}

func (f *fleet) load(_ context.Context, key string) (string, error) {
	f.mu.Lock()
	value, ok := f.rows[key]
	if time.Now().Before(f.laggingUntil) {
		value = "the replica's"
	}
	f.loads++
	var hold *gate
	if len(f.holds) > 0 {
		hold, f.holds = f.holds[0], f.holds[1:]
	}
	f.mu.Unlock()

	if hold != nil {
		if hold.pass(); hold.then != nil {
			return hold.then()
		}
	}
	if !ok {
		return "", larder.ErrNotFound
	}
	return value, nil
}

func (f *fleet) loadCount() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.loads
}

func (f *fleet) wantLoads(n int) {
	f.t.Helper()
	equal(f.t, "loads", f.loadCount(), n)
}

// resend plays commands again, as a stalled connection or go-redis's retry would.
func (f *fleet) resend(cmds []redis.Cmder) {
	f.t.Helper()
	if len(cmds) == 0 {
		f.t.Fatal("nothing to resend")
	}
	for _, cmd := range cmds {
		check(f.t, f.redis.Do(f.t.Context(), cmd.Args()...).Err())
	}
}

// process is one member of the fleet, with its own connections.
type process struct {
	*larder.Cache[string, string]
	*wire
	t     *testing.T
	store *Store
}

// dial returns a client of the fleet's server, with changed options.
func (f *fleet) dial(change func(*redis.Options)) *redis.Client {
	o := &redis.Options{Addr: f.server.Addr}
	change(o)
	return closing(f.t, redis.NewClient(o))
}

func closing[C io.Closer](t *testing.T, c C) C {
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func (f *fleet) newStore() (*Store, *wire) { return f.storeOn(f.server.Client()) }

func (f *fleet) storeOn(client *redis.Client) (*Store, *wire) {
	f.t.Helper()
	w := newWire(f.t, client)
	s, err := New(client, f.storeOptions)
	check(f.t, err)
	f.t.Cleanup(func() { _ = s.Close() })
	return s, w
}

func (f *fleet) start(changes ...func(*options)) *process {
	f.t.Helper()
	return f.startOn(f.server.Client(), changes...)
}

func (f *fleet) startIn(mode Mode, changes ...func(*options)) *process {
	f.t.Helper()
	defer func(old Mode) { f.storeOptions.Mode = old }(f.storeOptions.Mode)
	f.storeOptions.Mode = mode
	return f.start(changes...)
}

func (f *fleet) startOn(client *redis.Client, changes ...func(*options)) *process {
	f.t.Helper()
	s, w := f.storeOn(client)
	p := &process{wire: w, t: f.t, store: s}
	if s.opts.Mode != TTLOnly {
		p.awaitLink()
	}
	opts := options{Name: "c", Load: f.load}
	for _, change := range changes {
		change(&opts)
	}
	p.Cache = open(f.t, s, opts)
	return p
}

func (f *fleet) startMany(n int, changes ...func(*options)) []*process {
	all := make([]*process, n)
	for i := range all {
		all[i] = f.start(changes...)
	}
	return all
}

func noLoader(o *options) { o.Load = nil }

func open[K comparable, V any](t *testing.T, s *Store, opts larder.Options[K, V]) *larder.Cache[K, V] {
	t.Helper()
	opts.Store, opts.TTL, opts.Logger = s, cmp.Or(opts.TTL, time.Hour), cmp.Or(opts.Logger, quiet)
	c, err := larder.New(opts)
	check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func (p *process) wantGet(key, want string) {
	p.t.Helper()
	p.startGet(key).want(want)
}

func (p *process) wantCopy(key, want string) {
	p.t.Helper()
	got, info, err := p.GetInfo(p.t.Context(), key)
	check(p.t, err)
	equal(p.t, "value", got, want)
	equal(p.t, "origin", info.From, larder.FromMemory)
}

func (p *process) invalidate(keys ...string) {
	p.t.Helper()
	check(p.t, p.Invalidate(p.t.Context(), keys...))
}

func (p *process) sync() {
	p.t.Helper()
	check(p.t, p.store.Sync(p.t.Context()))
}

func (p *process) awaitLink() {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	eventually(p.t, "the link", func() bool { return p.store.Sync(ctx) == nil })
}

// awaitLeaseWait returns once the holder of a lease knows that the process is waiting for it.
func (p *process) awaitLeaseWait() {
	p.t.Helper()
	eventually(p.t, "a wait for the lease", func() bool { return p.Stats().LeaseWaits > 0 })
}

func (p *process) startGet(key string) *call {
	return begin(p.t, func() (string, error) { return p.Get(p.t.Context(), key) })
}

// pages returns a cache whose values are built from the process's.
func (p *process) pages() *process {
	pages := *p
	pages.Cache = open(p.t, p.store, options{Name: "page", Load: func(ctx context.Context, key string) (string, error) {
		product, err := p.Get(ctx, key)
		return "page of " + product, err
	}})
	return &pages
}

func (p *process) awaitDebtsPaid() {
	p.t.Helper()
	eventually(p.t, "the retry to land", func() bool { return !p.store.ledger.indebted.Load() })
}
