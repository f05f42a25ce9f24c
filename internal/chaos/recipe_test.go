//go:build unix

package chaos

import (
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/history"
)

// recipe is the usual two-tier cache: read memory, Redis, then the source; after a write, DEL and PUBLISH.
type recipe struct {
	*process // for its loader and its log
	s        *scene
	client   *redis.Client
	link     *redis.PubSub
	copies   sync.Map
}

func (s *scene) joinRecipe() *recipe {
	s.actors++
	r := &recipe{process: &process{world: s.world, id: s.actors, query: s.query}, s: s, client: s.server.Client()}
	r.subscribe()
	return r
}

func (r *recipe) subscribe() {
	link := r.client.Subscribe(r.s.ctx, "invalidations")
	_, err := link.Receive(r.s.ctx)
	r.s.must(err)
	r.s.t.Cleanup(func() { _ = link.Close() })
	r.link = link
	go func() {
		for message := range link.Channel() {
			r.copies.Delete(message.Payload)
		}
	}()
}

func (r *recipe) read(key uint32) {
	e, name := r.begin(history.Get, users, key), fmt.Sprint(key)
	data, found := r.copies.Load(name)
	if !found {
		if data = r.client.Get(r.s.ctx, name).Val(); data == "" {
			values, _ := r.load(r.s.ctx, users, []uint32{key})
			r.accept(users, key, values[key])
			encoded, _ := json.Marshal(values[key])
			data = string(encoded)
			r.client.Set(r.s.ctx, name, data, cacheRules[users].TTL)
		}
		r.copies.Store(name, data)
	}
	var v value
	err := json.Unmarshal([]byte(data.(string)), &v)
	r.endRead(r.s.ctx, e, v, err)
}

func (r *recipe) change(key uint32) {
	r.write(users, key)
	e, name := r.begin(history.Invalidate, users, key), fmt.Sprint(key)
	r.s.must(r.client.Del(r.s.ctx, name).Err())
	r.copies.Delete(name)
	r.endInvalidation(e, r.client.Publish(r.s.ctx, "invalidations", name).Err())
}

func TestCheckerCatchesThePlainRecipe(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		play   func(s *scene, a, b *recipe)
		broken []history.Promise
	}{
		"no race and no fault": {func(s *scene, a, b *recipe) {
			a.read(1)
			b.change(1)
			s.await("the message", func() bool { _, found := a.copies.Load("1"); return !found })
		}, nil},
		"late fill": {func(s *scene, a, b *recipe) {
			load := s.holdLoad()
			s.calls.Go(func() { a.read(1) })
			load.await()
			b.change(1)
			load.open()
		}, []history.Promise{history.BoundedLag, history.OwnWrites}},
		"lost message": {func(s *scene, a, b *recipe) {
			a.read(1)
			s.must(a.link.Close())
			b.change(1)
			a.subscribe()
		}, []history.Promise{history.BoundedLag}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.maxLag = 20 * time.Millisecond
			a, b := s.joinRecipe(), s.joinRecipe()
			tc.play(s, a, b)
			time.Sleep(s.maxLag)
			a.read(1)
			b.read(1)

			report := s.check()
			ok := len(report.Broken) == len(tc.broken)
			for _, promise := range tc.broken {
				ok = ok && report.Broken[promise] > 0
			}
			if !ok {
				t.Errorf("want %q broken, got: %v", tc.broken, report.Err())
			}
		})
	}
}
