package redisstore

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

// request asks for a key through the middleware.
func (p *process) request(key string) *call {
	handler := p.store.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		value, err := p.Get(r.Context(), key)
		if err != nil {
			value = err.Error()
		}
		_, _ = io.WriteString(w, value)
	}))
	return begin(p.t, func() (string, error) {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequestWithContext(p.t.Context(), http.MethodGet, "/", nil))
		return response.Body.String(), nil
	})
}

// awaitSyncs returns once n calls are waiting for heartbeats.
func (p *process) awaitSyncs(n int) {
	p.t.Helper()
	l := p.store.only.node.link
	eventually(p.t, "calls of Sync", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		waiters := 0
		for _, h := range l.pending {
			waiters += h.waiters
		}
		return waiters >= n
	})
}

func TestMiddlewareShowsASaveOnAnotherInstance(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	f.write("k", "v0")
	b.request("k").want("v0")

	messages := b.delayMessages()
	f.write("k", "v1")
	a.invalidate("k")
	b.wantCopy("k", "v0")
	page := b.request("k")
	b.awaitSyncs(1)
	messages.open()
	page.want("v1")

	before := len(b.sent(reads))
	b.request("k").want("v1")
	equal(t, "reads for a current copy", len(b.sent(reads)), before)
}

func TestMiddlewareSharesRoundTrips(t *testing.T) {
	const requests = 200
	f := newFleet(t)
	a := f.start()
	f.write("k", "v")
	a.wantGet("k", "v")

	var pages []*call
	var held []*gate
	for range a.fewestWorkers() {
		g := a.holdRequest(runs(heartbeatScript))
		pages, held = append(pages, a.request("k")), append(held, g)
		g.await()
	}
	before := len(a.sent(runs(heartbeatScript)))
	for len(pages) < requests {
		pages = append(pages, a.request("k"))
	}
	a.awaitSyncs(requests)
	for _, g := range held {
		g.open()
	}
	for _, page := range pages {
		page.want("v")
	}
	// Three are the requests'. The link adds its own, once a second.
	if n := len(a.sent(runs(heartbeatScript))) - before; n > requests/10 {
		t.Fatalf("%d heartbeats for %d requests", n, requests)
	}
}

func TestMiddlewareServesNoOldValueWhenSyncFails(t *testing.T) {
	for name, fault := range map[string]func(*process){
		"heartbeat fails":   func(p *process) { p.fail(runs(heartbeatScript)) },
		"heartbeat is lost": func(*process) {},
		"Redis is cut off":  func(p *process) { p.fail(anything) },
		"there is no Sync":  nil,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			a := f.start()
			if f.storeOptions.Timeout = 0; fault == nil {
				f.storeOptions.Mode = TTLOnly
			}
			b := f.start(ifError)
			f.write("k", "v0")
			f.write("loading", "v0")
			eventually(t, "a copy", func() bool { b.wantGet("k", "v0"); return b.Stats().LocalHits > 0 })
			load := f.holdLoad()
			slow := b.startGet("loading")
			load.await()

			if b.deafen(); fault != nil {
				fault(b)
			}
			f.write("k", "v1")
			f.write("loading", "v1")
			a.invalidate("k", "loading")
			b.wantCopy("k", "v0")
			failingLoad(f)
			if got, _ := b.request("k").result(); got == "v0" {
				t.Fatal("the old copy answered for a failed load")
			}
			b.request("k").want("v1")
			b.request("loading").want("v1")
			load.open()
			slow.want("v0")
		})
	}
}
