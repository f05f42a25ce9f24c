package larder_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder/larder"
	"github.com/larder/larder/lardertest"
	"github.com/larder/larder/redisstore"
)

// These tests play the claims of docs/recipes.md on two instances: one writes, and the other reads.

// rowSet is a source whose next read can be held after it has seen its row.
type rowSet[K comparable, V any] struct {
	rows sync.Map
	hold chan chan struct{}
}

func newRowSet[K comparable, V any]() *rowSet[K, V] {
	return &rowSet[K, V]{hold: make(chan chan struct{}, 1)}
}

func (s *rowSet[K, V]) load(_ context.Context, key K) (v V, err error) {
	row, ok := s.rows.Load(key)
	select {
	case resume := <-s.hold:
		<-resume
	default:
	}
	if !ok {
		return v, larder.ErrNotFound
	}
	return row.(V), nil
}

// race runs write after a load of the key has seen the old row, and before it returns.
func (s *rowSet[K, V]) race(t *testing.T, c *larder.Cache[K, V], key K, write func()) {
	resume := make(chan struct{})
	s.hold <- resume
	read := startGet(t.Context(), c, key)
	equal(t, "loads yet to be held", len(s.hold), 0)
	write()
	close(resume)
	<-read.done
}

func openPair[K comparable, V any](t *testing.T, opts larder.Options[K, V]) (fleet *lardertest.Fleet, writer, reader *larder.Cache[K, V]) {
	fleet = lardertest.New(t, 2, redisstore.Options{})
	opts.Name, opts.Store = "recipe", fleet.Store(0)
	writer = open(t, opts)
	opts.Store = fleet.Store(1)
	return fleet, writer, open(t, opts)
}

func wantAbsent[K comparable, V any](t *testing.T, c *larder.Cache[K, V], key K) {
	t.Helper()
	_, err := c.Get(t.Context(), key)
	wantErr(t, err, larder.ErrNotFound)
}

func TestRecipeSecondKeyFollowsAChangeOfAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type emailKey struct{ Tenant, Email string }
		ids := newRowSet[emailKey, int]()
		fleet, writer, reader := openPair(t, larder.Options[emailKey, int]{
			Load: ids.load, NotFoundTTL: time.Minute,
			Tags: func(key emailKey, id int) []string { return []string{fmt.Sprintf("user:%s:%d", key.Tenant, id)} },
		})
		a, b, other := emailKey{"acme", "a"}, emailKey{"acme", "b"}, emailKey{"globex", "a"}
		move := func(from, to emailKey) func() {
			return func() {
				ids.rows.Delete(from)
				ids.rows.Store(to, 7)
				check(t, writer.InvalidateTags(t.Context(), "user:acme:7"))
				fleet.Sync()
			}
		}
		ids.rows.Store(a, 7)
		ids.rows.Store(other, 7)
		get(t, reader, other)
		wantAbsent(t, reader, b)

		ids.race(t, reader, a, move(a, b)) // The load has seen the old owner.
		wantAbsent(t, reader, a)
		equal(t, "owner of the new address", get(t, reader, b), 7)

		check(t, writer.Invalidate(t.Context(), a))
		fleet.Sync()
		ids.race(t, reader, a, move(b, a)) // The load has seen no owner.
		equal(t, "owner of the first address", get(t, reader, a), 7)
		wantAbsent(t, reader, b)
		equal(t, "the other tenant's entry is kept", cached(t, reader, other), true)
	})
}

func TestRecipeSearchFindsARowInsertedDuringItsLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type search struct{ Tenant, Text string }
		index := newRowSet[search, []int]()
		fleet, writer, reader := openPair(t, larder.Options[search, []int]{
			Load: index.load,
			Tags: func(s search, _ []int) []string { return []string{"tenant:" + s.Tenant} },
		})
		// Joined naively, the two keys would be one.
		ours, theirs := search{"acme", "eu:tea"}, search{"acme:eu", "tea"}
		index.rows.Store(ours, []int{})
		index.rows.Store(theirs, []int{9})
		get(t, writer, theirs)

		index.race(t, reader, ours, func() {
			index.rows.Store(ours, []int{1})
			check(t, writer.InvalidateTags(t.Context(), "tenant:acme"))
			fleet.Sync()
		})
		equal(t, "results", fmt.Sprint(get(t, reader, ours), get(t, reader, theirs)), "[1] [9]")
		equal(t, "loads of the other tenant's search", writer.Stats().Loads, 1)
	})
}

func TestRecipeTokenEndsWithItsExpiryOrRevocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expiries := newRowSet[[32]byte, time.Time]()
		fleet, writer, reader := openPair(t, larder.Options[[32]byte, time.Time]{
			Tiers: larder.LocalOnly, Load: expiries.load,
			Lifetime: func(_ [32]byte, expires time.Time) time.Duration { return time.Until(expires) },
			Tags:     func([32]byte, time.Time) []string { return []string{"user:7"} },
		})
		digest := sha256.Sum256([]byte("s3cret"))
		expiries.rows.Store(digest, time.Now().Add(time.Second))
		get(t, writer, digest)
		equal(t, "shared through Redis", cached(t, reader, digest), false)

		time.Sleep(time.Second)
		equal(t, "cached past its expiry", cached(t, writer, digest), false)
		equal(t, "an expired session reaches its caller", get(t, writer, digest).After(time.Now()), false)

		expiries.rows.Store(digest, time.Now().Add(time.Hour))
		expiries.race(t, reader, digest, func() {
			expiries.rows.Delete(digest)
			check(t, writer.InvalidateTags(t.Context(), "user:7"))
			fleet.Sync()
		})
		wantAbsent(t, reader, digest)
	})
}

func TestRecipeLoaderThatUsesATransactionLeaksItsRow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		committed := newRowSet[string, string]()
		committed.rows.Store("k", "committed")
		_, writer, reader := openPair(t, options{Load: committed.load})

		_, err := writer.GetWith(t.Context(), "k", func(context.Context) (string, error) { return "rolled back", nil })
		check(t, err)
		equal(t, "another instance's read", get(t, reader, "k"), "rolled back")
	})
}

func TestRecipePendingInvalidationLandsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows := newRowSet[string, string]()
		fleet, writer, reader := openPair(t, options{Load: rows.load})
		both := func() string { return get(t, writer, "k") + " " + get(t, reader, "k") }
		rows.rows.Store("k", "old")
		equal(t, "before", both(), "old old")

		fleet.Cut(0)
		rows.rows.Store("k", "new")
		wantErr(t, writer.Invalidate(t.Context(), "k"), larder.ErrPending)
		time.Sleep(time.Minute) // MaxLag is no bound yet.
		equal(t, "while the writer is cut off", both(), "new old")

		fleet.Restore(0)
		equal(t, "once it is back", both(), "new new")
	})
}
