package redisstore

import (
	"slices"
	"testing"

	"github.com/larder/larder/internal/format"
)

func TestRule11SlotsMoveToAPrimaryThatNobodyKnows(t *testing.T) {
	f := newClusterFleet(t, 0)
	idle := f.join(tagAll)
	key := f.keyOn(f.shards[0])
	idle.wantGet(key, "v0")
	writer := f.join(tagAll)

	added, err := f.AddPrimary()
	check(t, err)
	move, err := f.BeginMove(slotOfKey(key), added)
	check(t, err)
	for _, step := range []func() error{func() error { return nil }, move.Keys, move.Finish} {
		check(t, step())
		for name, invalidate := range clusterInvalidations {
			value := name + writer.store.newToken()
			f.write(key, value)
			check(t, invalidate(t.Context(), writer.process, key))
			idle.awaitLink()
			idle.wantGet(key, value)
			writer.wantGet(key, value)
		}
	}
	// The new primary has one slot, and so no home for its era.
	writer.awaitShards()
	f.wantEachInvalidation(key, writer, idle)
}

func TestReshardingKeepsOneLoadAndBringsNothingBack(t *testing.T) {
	f := newClusterFleet(t, 0)
	a, b := f.join(tagAll), f.join(tagAll)
	key := f.keyOn(f.shards[1])
	b.wantGet(key, "v0")

	// In the middle of a move, the key is on the node that does not own its slot yet.
	move, err := f.BeginMove(slotOfKey(key), f.shards[2])
	check(t, err)
	check(t, move.Keys())
	f.wantEachInvalidation(key, a, b)
	check(t, move.Finish())
	f.wantEachInvalidation(key, a, b)

	// The shard gains an earlier home, hears of a tag there, and goes back to the one that it had.
	check(t, f.MoveSlots(f.shards[2], format.HomeSlot(0)))
	a.awaitShards()
	f.write(key, "v1")
	check(t, a.InvalidateTags(t.Context(), "all"))
	check(t, f.MoveSlots(f.shards[0], format.HomeSlot(0)))
	f.join(tagAll).wantGet(key, "v1")

	setter := f.join(noLoader, func(o *options) { o.Name = "set" })
	slot := format.SlotOf("larder:set:k")
	owner, err := f.Owner(slot)
	check(t, err)
	check(t, setter.Set(t.Context(), "k", "before"))
	move, err = f.BeginMove(slot, f.shards[(slices.Index(f.shards, owner)+1)%3])
	check(t, err)
	check(t, setter.Set(t.Context(), "k", "during"))
	setter.sync()
	setter.wantGet("k", "during")
	check(t, move.Finish())
	check(t, setter.Set(t.Context(), "k", "after"))
	setter.wantGet("k", "after")
}
