package redisstore

import (
	"fmt"
	"strconv"
	"testing"
)

// foreignDeletes are what another client may do to the key "k".
var foreignDeletes = map[string][]any{
	"DEL": {"del", "larder:c:k"}, "UNLINK": {"unlink", "larder:c:k"}, "PEXPIRE": {"pexpire", "larder:c:k", 0},
	"FLUSHALL": {"flushall"}, "FLUSHDB": {"flushdb", "async"},
}

func forEachForeignDelete(t *testing.T, test func(t *testing.T, f *fleet, remove func())) {
	for name, args := range foreignDeletes {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.storeOptions.Mode = Tracking
			test(t, f, func() { check(t, f.redis.Do(t.Context(), args...).Err()) })
		})
	}
}

func TestTrackingHearsOfAForeignDelete(t *testing.T) {
	forEachForeignDelete(t, func(t *testing.T, f *fleet, remove func()) {
		all := f.startMany(2)
		for i := range 20 {
			value := fmt.Sprint("v", i)
			f.write("k", value)
			remove()
			for _, p := range all {
				p.sync()
				p.wantGet("k", value)
			}
			f.wantLoads(i + 1)
		}
		remove()
		eventually(t, "the copies to go without Sync", func() bool { return all[0].Stats().Entries+all[1].Stats().Entries == 0 })
	})
}

func TestTrackingHearsOfAForeignDeleteDuringALoad(t *testing.T) {
	forEachForeignDelete(t, func(_ *testing.T, f *fleet, remove func()) {
		a := f.start()
		f.write("k", "v0")
		load := f.holdLoad()
		slow := a.startGet("k")
		load.await()

		f.write("k", "v1")
		remove()
		a.sync()
		a.wantGet("k", "v1")
		load.open()
		slow.want("v0")
		a.wantGet("k", "v1")
		f.start().wantGet("k", "v1")
	})
}

func TestTrackingHearsOfAForeignDeleteThatOvertakesAReply(t *testing.T) {
	for name, step := range map[string]matcher{"fill": runs(fillScript), "read": reads} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			a := f.startIn(Tracking)
			f.write("k", "v0")
			if name == "read" {
				f.start().wantGet("k", "v0")
				a.sync()
			}
			reply := a.holdReply(step)
			slow := a.startGet("k")
			reply.await()

			f.write("k", "v1")
			check(t, f.redis.Del(t.Context(), "larder:c:k").Err())
			a.sync()
			reply.open()
			_, err := slow.result()
			check(t, err)
			a.wantGet("k", "v1")
		})
	}
}

func TestTrackingSyncWaitsForTheCheckOfAWrittenKey(t *testing.T) {
	f := newFleet(t)
	a := f.startIn(Tracking)
	f.write("k", "v0")
	a.wantGet("k", "v0")
	a.sync()

	f.write("k", "v1")
	lookup := a.holdRequest(reads)
	check(t, f.redis.Del(t.Context(), "larder:c:k").Err())
	lookup.await()
	beats := len(a.sent(runs(heartbeatScript)))
	read := begin(t, func() (string, error) {
		if err := a.store.Sync(t.Context()); err != nil {
			return "", err
		}
		return a.Get(t.Context(), "k")
	})
	eventually(t, "the heartbeat", func() bool { return len(a.sent(runs(heartbeatScript))) > beats })
	lookup.open()
	read.want("v1")
}

func TestTrackingLoadsAColdKeyOnceAndKeepsItLocal(t *testing.T) {
	f := newFleet(t)
	f.storeOptions.Mode = Tracking
	all := f.startMany(4)
	f.write("k", "v")
	load := f.holdLoad()
	calls := herd(all, 3, "k", load)
	for _, p := range all {
		p.sync() // It has heard of the lease.
	}
	load.open()
	for _, c := range calls {
		c.want("v")
	}
	for _, p := range all {
		p.sync()
		p.wantCopy("k", "v")
	}
	f.wantLoads(1)
}

func TestTrackingKeepsTheCopiesOfRacingColdReads(t *testing.T) {
	const keys = 300
	f := newFleet(t)
	f.storeOptions.Mode = Tracking
	all := f.startMany(3)
	forEachKey(t, keys*len(all), func(n string) error {
		i, _ := strconv.Atoi(n)
		key := strconv.Itoa(i / len(all))
		f.write(key, "v")
		_, err := all[i%len(all)].Get(t.Context(), key)
		return err
	})
	f.wantLoads(keys)
	for _, p := range all {
		p.sync()
		equal(t, "copies", p.Stats().Entries, keys)
	}
}

func TestTrackingKeepsACopyThatRedisNeverHad(t *testing.T) {
	f := newFleet(t)
	f.storeOptions.Mode = Tracking
	all := f.startMany(2, func(o *options) { o.MaxValueBytes = 16 })
	large := "a value that no compression brings down to sixteen bytes"
	f.write("k", large)
	for range 5 {
		for _, p := range all {
			p.wantGet("k", large)
			p.sync()
		}
	}
	equal(t, "oversize values", all[0].Stats().OversizeValues, 1)
	f.wantLoads(len(all))
}

func TestModesShareACache(t *testing.T) {
	for writer, writerMode := range modes {
		t.Run(writer, func(t *testing.T) {
			f := newFleet(t)
			for _, readerMode := range modes {
				f.exercise(f.startIn(writerMode, tagged), f.startIn(readerMode, tagged))
			}
		})
	}
}
