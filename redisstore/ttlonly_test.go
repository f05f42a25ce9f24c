package redisstore

import (
	"errors"
	"testing"
	"time"

	"github.com/larder/larder"
)

func TestTTLOnlyWorksWithoutSubscribe(t *testing.T) {
	f := newFleet(t, "--rename-command", "SUBSCRIBE", "")
	f.wantRefusal(f.server.Client(), "TTLOnly")

	f.storeOptions.Mode = TTLOnly
	all := f.startMany(3, tagged)
	f.write("cold", "v")
	load := f.holdLoad()
	calls := herd(all, 2, "cold", load)
	load.open()
	for _, c := range calls {
		c.want("v")
	}
	f.wantLoads(1)
	f.exercise(all[0], all[1])
	wantErr(t, all[0].store.Sync(t.Context()), errors.ErrUnsupported)
}

func TestTTLOnlyCopiesLiveMaxLag(t *testing.T) {
	for name, change := range map[string]func(*options){
		"plain": func(*options) {}, "StaleIfError": ifError, "StaleWhileRevalidate": revalidating,
		"LocalOnly": func(o *options) { o.Tiers = larder.LocalOnly },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			writer := f.start()
			f.storeOptions.MaxLag = 100 * time.Millisecond
			a := f.startIn(TTLOnly, change)
			f.write("k", "v0")
			a.wantGet("k", "v0")
			eventually(t, "a hit", func() bool { a.wantGet("k", "v0"); return a.Stats().LocalHits > 0 })

			f.write("k", "v1")
			writer.invalidate("k")
			time.Sleep(f.storeOptions.MaxLag)
			failingLoad(f)
			a.startGet("k").wantErr(errInjected)
			a.wantGet("k", "v1")
		})
	}
}

func TestTTLOnlyRefusesKnownKeys(t *testing.T) {
	f := newFleet(t)
	f.storeOptions.Mode = TTLOnly
	s, _ := f.newStore()
	opts := options{Name: "c", Store: s, TTL: time.Hour, Load: f.load}
	f.filtered()(&opts)
	_, err := larder.New(opts)
	wantText(t, err, "KnownKeys")
	wantText(t, err, "TTLOnly")
}
