package larder

import (
	"context"
	"time"

	"github.com/larder/larder/internal/clock"
)

// Info describes the answer to a read.
type Info struct {
	// Age is the time since the value was loaded, by whichever process.
	Age time.Duration
	// From is where this process found it.
	From Origin
	// Stale is set for a value past its life, or served by [Options.StaleIfError].
	Stale bool
}

// Origin is where a read found its value.
type Origin uint8

// The places that a value comes from. The zero Origin stands for none.
const (
	FromMemory Origin = iota + 1
	FromRedis
	FromSource
)

func (o Origin) String() string {
	switch o {
	case FromMemory:
		return "memory"
	case FromRedis:
		return "redis"
	case FromSource:
		return "source"
	}
	return "none"
}

// GetInfo is [Cache.Get] that also says how old the value is, where it came from, and whether it is stale.
func (c *Cache[K, V]) GetInfo(ctx context.Context, key K) (V, Info, error) {
	lookups := [1]lookup[K, V]{{key: key}}
	c.read(ctx, lookups[:], c.defaultKind(), nil)
	l := &lookups[0]
	v, err := c.handOut(l.value, l.err)
	if err != nil {
		return v, Info{}, err
	}
	return v, Info{Age: clock.Now().Sub(l.loaded).Round(time.Millisecond), From: l.from, Stale: l.stale}, nil
}
