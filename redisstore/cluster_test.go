package redisstore

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/redisproc"
)

func TestClusterSpreadsBatchesAndTagsOverItsSlots(t *testing.T) {
	f := newClusterFleet(t, 0)
	a := f.join(tagAll)
	f.storeOptions.Mode = Tracking
	b := f.join(tagAll)

	keys := make([]string, 300)
	for i := range keys {
		keys[i] = "{tenant}" + strconv.Itoa(i)
	}
	for round, invalidate := range []func() error{
		func() error { return nil },
		func() error { return a.Invalidate(t.Context(), keys...) },
		func() error { return a.InvalidateTags(t.Context(), "all") },
		func() error { return a.Clear(t.Context()) },
	} {
		for _, key := range keys {
			f.write(key, strconv.Itoa(round))
		}
		check(t, invalidate())
		a.awaitDebtsPaid()
		for _, p := range []clusterProcess{a, b} {
			p.sync()
			got, err := p.GetMany(t.Context(), keys)
			check(t, err)
			for _, key := range keys {
				equal(t, key, got[key], strconv.Itoa(round))
			}
		}
		f.wantLoads((round + 1) * len(keys))
	}
	for _, shard := range f.shards {
		if n, _ := shard.Do("dbsize"); n.(int64) < 50 {
			t.Errorf("a shard has %d of %d keys", n, len(keys))
		}
	}

	key := f.keyOn(f.shards[1])
	b.wantGet(key, "v0")
	f.write(key, "v1")
	_, err := f.shards[1].Do("del", "larder:c:"+key)
	check(t, err)
	b.sync()
	b.wantGet(key, "v1")

	f.storeOptions.Mode = TTLOnly
	deaf := f.join(tagAll)
	f.write(key, "v2")
	deaf.invalidate(key)
	b.sync()
	b.wantGet(key, "v2")

	for _, key := range []string{"larder:c:k", "larder:c#era" + format.HomeTags()[7], ""} {
		slot, err := f.Slot(key)
		check(t, err)
		equal(t, "slot of "+key, format.SlotOf(key), slot)
	}
}

func TestOneDeadShardLeavesTheOthersAlone(t *testing.T) {
	f := newClusterFleet(t, 0)
	a, b := f.join(tagAll), f.join(tagAll)
	dead, well, kept := f.keyOn(f.shards[0]), f.keyOn(f.shards[1]), f.keyOn(f.shards[2])
	for _, key := range []string{dead, well, kept} {
		b.wantGet(key, "v0")
	}

	a.net.Refuse(f.shards[0].Addr)
	f.write(dead, "v1")
	wantErr(t, a.Invalidate(t.Context(), dead), larder.ErrPending)
	a.wantGet(dead, "v1")
	f.write(well, "v1")
	a.invalidate(well)
	b.sync()
	loads := f.loadCount()
	a.wantGet(well, "v1")
	b.wantGet(well, "v1")
	a.wantGet(kept, "v0")
	f.wantLoads(loads + 1)
	if a.store.Sync(t.Context()) == nil {
		t.Error("Sync did not cover the dead shard")
	}

	// A tag that is owed to one shard has reached the others, which stay in use.
	f.write(well, "v2")
	wantErr(t, a.InvalidateTags(t.Context(), "all"), larder.ErrPending)
	b.sync()
	loads = f.loadCount()
	b.wantGet(well, "v2")
	a.wantGet(well, "v2")
	f.wantLoads(loads + 1)

	a.net.Heal("")
	a.awaitDebtsPaid()
	b.sync()
	b.wantGet(dead, "v1")

	// A gap in one link costs only the copies that it covered.
	b.wantGet(kept, "v0")
	b.net.Deafen(f.shards[0].Addr)
	f.write(dead, "v2")
	a.invalidate(dead)
	b.net.Heal("")
	b.net.Cut(f.shards[0].Addr)
	b.awaitShards()
	b.wantGet(dead, "v2")
	hits := b.Stats().LocalHits
	b.wantGet(kept, "v0")
	equal(t, "local hits", b.Stats().LocalHits, hits+1)
}

func TestRule12ClusterFailoverThatLosesWrites(t *testing.T) {
	f := newClusterFleet(t, 1)
	byKey := func(o *options) { o.Tags = func(key, _ string) []string { return []string{key, "all"} } }
	a, b := f.join(byKey), f.join(byKey)
	deleted, untagged, other := f.keyOn(f.shards[0]), f.keyOn(f.shards[0]), f.keyOn(f.shards[1])
	for _, key := range []string{deleted, untagged, other} {
		b.wantGet(key, "v0")
	}
	replica, err := f.ReplicaOf(f.shards[0])
	check(t, err)
	_, err = redisproc.CutReplication(f.shards[0], replica)
	check(t, err)

	b.net.Deafen(f.shards[0].Addr)
	f.write(deleted, "v1")
	f.write(untagged, "v1")
	a.invalidate(deleted)
	check(t, a.InvalidateTags(t.Context(), untagged))
	a.awaitDebtsPaid()
	f.shards[0].Stop()
	b.net.Heal("")
	b.net.Cut(f.shards[0].Addr)
	check(t, f.Promote(replica))
	n, _ := replica.Do("exists", "larder:c:"+deleted)
	equal(t, "the deleted key is back in Redis", n, any(int64(1)))

	loads := f.loadCount()
	for _, p := range []clusterProcess{b, a} {
		p.awaitShards()
		p.wantGet(deleted, "v1")
		p.wantGet(untagged, "v1")
		p.wantGet(other, "v0")
	}
	f.wantLoads(loads + 2)
	forEachKey(t, 200, func(string) error { return a.store.Sync(t.Context()) }) // The dead node is still on the client's list.

	// A graceful handover leaves the old primary up, with its subscribers.
	replica, err = f.ReplicaOf(f.shards[1])
	check(t, err)
	check(t, f.Promote(replica))
	a.awaitShards()
	f.wantEachInvalidation(other, a, b)
}

func TestWhatWasSentPastADeadShardIsRepeatedInOrderButNoSetIsUndone(t *testing.T) {
	f := newClusterFleet(t, 0)
	a, b := f.join(), f.join()
	aPages, bPages := a.pages(), b.pages()
	sessions := open(t, a.store, options{Name: "set"})
	var key string
	for owners := []*redisproc.Server{f.shards[0]}; slices.Contains(owners, f.shards[0]); {
		key, owners = f.keyOn(f.shards[0]), nil
		for _, cache := range []string{"page", "set"} {
			owner, err := f.Owner(format.SlotOf("larder:" + cache + ":" + key))
			check(t, err)
			owners = append(owners, owner)
		}
	}
	bPages.wantGet(key, "page of v0")

	a.net.Refuse(f.shards[0].Addr)
	f.write(key, "v1")
	wantErr(t, a.Invalidate(t.Context(), key), larder.ErrPending)
	aPages.invalidate(key)
	check(t, sessions.Set(t.Context(), key, "session"))
	b.sync()
	bPages.wantGet(key, "page of v0") // The product's invalidation is still owed.
	_, err := aPages.Get(t.Context(), key)
	check(t, err)

	a.net.Heal("")
	a.awaitDebtsPaid()
	b.sync()
	aPages.wantGet(key, "page of v1")
	bPages.wantGet(key, "page of v1")
	got, err := open(t, b.store, options{Name: "set"}).Get(t.Context(), key)
	check(t, err)
	equal(t, "what was set", got, "session")
}

func TestRule11PeersExposeADeposedPrimary(t *testing.T) {
	f := newClusterFleet(t, 1)
	f.storeOptions.MaxLag = 5 * time.Second
	a := f.join()
	deposed := f.shards[0]
	key := f.keyOn(deposed)
	a.wantGet(key, "v0")

	// It loses the cluster's bus, and so goes on answering as a primary.
	replica, err := f.ReplicaOf(deposed)
	check(t, err)
	others := slices.DeleteFunc(slices.Clone(f.Servers), func(s *redisproc.Server) bool { return s == deposed })
	ids := map[*redisproc.Server]any{}
	for _, s := range f.Servers {
		ids[s], _ = s.Do("cluster", "myid")
	}
	// Newer servers tell their peers whom they have forgotten, so each side forgets while the other is frozen.
	for _, s := range others {
		check(t, s.Freeze())
	}
	for _, s := range others {
		_, err = deposed.Do("cluster", "forget", ids[s])
		check(t, err)
	}
	check(t, deposed.Freeze())
	for _, s := range others {
		check(t, s.Thaw())
	}
	_, err = replica.Do("cluster", "failover", "takeover")
	check(t, err)
	for _, s := range others {
		eventually(t, "each peer to hear of it", func() bool {
			slots, _ := s.Do("cluster", "slots")
			return slices.ContainsFunc(slots.([]any), func(r any) bool { return r.([]any)[2].([]any)[2] == ids[replica] })
		})
	}
	for _, s := range others {
		_, _ = s.Do("cluster", "forget", ids[deposed]) // It may have been told to already.
	}
	check(t, deposed.Thaw())
	f.write(key, "v1")

	_ = a.store.Sync(t.Context()) // It fails if the client has asked the deposed node for the list of primaries.
	a.wantGet(key, "v1")
}

func TestViewHasAKeeperForEverySeat(t *testing.T) {
	v := newView(map[*node]claim{ // The first two are one node, at two addresses.
		{}: parseClaim("A a m - 0 0 1 c 0-8000"),
		{}: parseClaim("A b m - 0 0 2 c 1-8000"),
		{}: parseClaim("B c m - 0 0 3 c 8001-16383"),
	})
	equal(t, "seats with no keeper", slices.IndexFunc(v.seats[:], func(s *seat) bool { return s.keeper == nil }), -1)
}

func TestClusterClientOnAServerThatIsNoClusterIsRefused(t *testing.T) {
	f := newFleet(t)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{f.server.Addr}})
	defer client.Close()
	eventually(t, "the refusal", func() bool { // New does not wait for a slow answer.
		s, err := New(client, f.storeOptions)
		if err == nil {
			check(t, s.Close())
		}
		return errors.Is(err, errRefused) && strings.Contains(err.Error(), "cluster")
	})
}
