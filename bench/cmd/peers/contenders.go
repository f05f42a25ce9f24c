package main

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/redisstore"
)

const (
	ttl = time.Hour
	// maxLag is Larder's default bound on staleness. A peer has that bound, when messages are lost, only with a local TTL as short.
	maxLag        = 5 * time.Second
	defaultMemory = 64 << 20 // Larder's
)

const (
	larderName    = "larder"
	recipeName    = "recipe"
	pipelinedName = "recipe-autopipe"
	rueidisName   = "rueidis"
	trackingName  = "go-redis-csc"
	tinyLFUName   = "go-redis/cache"
	sturdycName   = "sturdyc"
	ceilingName   = "ceiling"
)

var columns = []string{larderName, recipeName, pipelinedName, rueidisName, trackingName, tinyLFUName, sturdycName, ceilingName}

// A contender is one way to cache.
type contender[V any] struct {
	name string
	// format is the same for contenders that can read each other's entries in Redis.
	format string
	open   func(setup[V]) (*instance[V], error)
}

// An instance is one process's cache, with connections of its own.
type instance[V any] struct {
	get        func(ctx context.Context, id int64) (V, error)
	getMany    func(ctx context.Context, ids []int64) ([]V, error)
	invalidate func(ctx context.Context, id int64) error
	close      func()

	// settle, if set, waits for writes in the background, and reports failures that no caller saw.
	settle func() error
	// copies, if set, counts the values in process memory.
	copies func() int
}

func (in *instance[V]) settled() error {
	if in.settle == nil {
		return nil
	}
	return in.settle()
}

// A setup is what all the contenders of a row are given.
type setup[V any] struct {
	*source[V]
	site     *site
	memory   int // bytes for the local tier
	callers  int
	patience time.Duration // for Larder's Timeout
}

// entries is the memory limit for a cache that counts entries. An entry's bookkeeping takes about 200 bytes.
func (s setup[V]) entries() int { return max(s.memory/(s.size+200), 16) }

// pooled gives a peer a connection for each caller, within reason, so that a long round trip does not starve it.
func (s setup[V]) pooled() redis.UniversalOptions {
	return redis.UniversalOptions{PoolSize: min(max(s.callers, 10), 128)}
}

// contenders returns the named contenders that -contenders allows, or with no names all that it allows.
func contenders[V any](l *lab, names ...string) []contender[V] {
	return slices.DeleteFunc([]contender[V]{
		larderWith[V](larderName, nil),
		{recipeName, "plain", func(s setup[V]) (*instance[V], error) { return openRecipe(s, false) }},
		{pipelinedName, "plain", func(s setup[V]) (*instance[V], error) { return openRecipe(s, true) }},
		plain[V](),
		{trackingName, "plain", openTracking[V]},
		{tinyLFUName, "plain", openTinyLFU[V]},
		{sturdycName, "sturdyc", openSturdyc[V]},
	}, func(c contender[V]) bool {
		return !l.contenders.MatchString(c.name) || len(names) > 0 && !slices.Contains(names, c.name)
	})
}

// plain is also the quickest way to stock the keys that plain GETs read.
func plain[V any]() contender[V] { return contender[V]{rueidisName, "plain", openRueidis[V]} }

// A tweak changes Larder's options from their defaults.
type tweak[V any] func(*larder.Options[int64, V], *redisstore.Options)

func redisKey(id int64) string { return "product:" + strconv.FormatInt(id, 10) }

func mapped[A, B any](in []A, f func(A) B) []B {
	out := make([]B, len(in))
	for i, a := range in {
		out[i] = f(a)
	}
	return out
}
