package redisstore

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

const (
	trackingChannel = "__redis__:invalidate"

	firstRecheck, lastRecheck = 250 * time.Microsecond, 32 * time.Millisecond
)

var markSeed = maphash.MakeSeed()

// trackingClient returns a client like the user's, whose connections are told of every write under the prefix.
// In RESP2 that news is a message, and so arrives at once and in order with the heartbeats.
func trackingClient(like *redis.Client, prefix string) *redis.Client {
	o := *like.Options()
	greet := o.OnConnect
	o.Protocol, o.MinIdleConns, o.PipelineMinIdleConns = 2, 0, 0
	o.PushNotificationProcessor, o.MaintNotificationsConfig, o.ClientSideCacheConfig, o.ClientSideCache = nil, nil, nil, nil
	o.OnConnect = func(ctx context.Context, conn *redis.Conn) error {
		if greet != nil {
			if err := greet(ctx, conn); err != nil {
				return err
			}
		}
		id, err := conn.ClientID(ctx).Result()
		if err == nil {
			err = conn.Do(ctx, "client", "tracking", "on", "redirect", id, "bcast", "prefix", prefix+":").Err()
		}
		if err = refusal(err, "CLIENT TRACKING, which Mode PubSub does without"); err != nil {
			return greetingError{err}
		}
		return nil
	}
	return redis.NewClient(&o)
}

// greetingError has no Unwrap, because go-redis strips the wrapping of an error from OnConnect.
type greetingError struct{ error }

func (e greetingError) Is(target error) bool { return errors.Is(e.error, target) }

// reportsFlush recognises the null that FLUSHALL sends, for which go-redis has only an error.
func reportsFlush(err error) bool {
	return err != nil && strings.Contains(err.Error(), "unsupported pubsub message payload")
}

// tracker finds out which of the writes that Redis reports were deletes. Most are the fleet's own leases and fills.
// So each copy and flight is marked with its entry or lease, and is dropped if Redis has neither any more.
type tracker struct {
	store *Store
	work  bell

	mu      sync.Mutex // guards the fields below
	written []writtenKey
	waiting []func()
}

type writtenKey struct {
	shelf *shelf
	key   string
	at    clock.Time
}

// add notes the keys of Redis that this process holds something of.
func (t *tracker) add(keys []string) {
	now := clock.Now()
	for _, key := range keys {
		cache, key, _ := strings.Cut(strings.TrimPrefix(key, t.store.opts.Prefix+":"), ":")
		t.store.withShelf(cache, func(s *shelf) {
			if s.spec.Schema != "" && s.spec.Listener.Holds(key) {
				t.mu.Lock()
				defer t.mu.Unlock()
				t.written = append(t.written, writtenKey{s, key, now})
				t.work.ring()
			}
		})
	}
}

// then runs f once the keys added so far have been checked.
func (t *tracker) then(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waiting = append(t.waiting, f)
	t.work.ring()
}

// run works until ctx ends.
func (t *tracker) run(ctx context.Context) {
	for {
		select {
		case <-t.work:
		case <-ctx.Done():
			return
		}
		t.mu.Lock()
		written, waiting := t.written, t.waiting
		t.written, t.waiting = nil, nil
		t.mu.Unlock()
		for chunk := range slices.Chunk(written, maxBatchCmds) {
			// A flight may be waiting for a reply, or be a step ahead of the check. Either passes in a round trip.
			for wait := firstRecheck; len(chunk) > 0; wait *= 2 {
				if chunk = t.check(ctx, chunk, wait <= lastRecheck); len(chunk) > 0 && !pause(ctx, wait, nil) {
					return
				}
			}
		}
		for _, f := range waiting {
			f()
		}
	}
}

// check returns the keys to check again, if it may be patient.
func (t *tracker) check(ctx context.Context, written []writtenKey, patient bool) (again []writtenKey) {
	cmds, parcels := make([]*redis.Cmd, len(written)), make([]parcel, len(written))
	for i, w := range written {
		key := t.store.names().Entry(w.shelf.spec.Name, w.key)
		cmds[i] = redis.NewCmd(ctx, "hmget", key, w.shelf.headerField, w.shelf.leaseField)
		parcels[i] = route{seat: t.store.seatOf(key)}.send(nil, 0, cmds[i])
	}
	for i, w := range written {
		var found store.Marks // Without an answer, nothing is taken to be there.
		if parcels[i].result(ctx, cmds[i]) == nil {
			fields, _ := cmds[i].Slice()
			var deadline, stamp, rest string
			format.CutFields(textAt(fields, 1), &deadline, &stamp, &rest)
			found = store.Marks{Entry: markOf(textAt(fields, 0)), Lease: markOf(stamp)}
		}
		t.store.withShelf(w.shelf.spec.Name, func(s *shelf) {
			if !s.spec.Listener.Written(w.key, w.at, found, patient && found != store.Marks{}) {
				again = append(again, w)
			}
		})
	}
	return again
}

// markOf returns the mark of an entry's header or a lease's stamp, or 0 for none.
func markOf(text string) uint64 {
	if text == "" {
		return 0
	}
	return maphash.String(markSeed, text) | 1<<63
}
