package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unsafe"

	"github.com/maypok86/otter/v2"
	"github.com/redis/go-redis/v9"
)

// aside is cache-aside over go-redis.
type aside[V any] struct {
	*source[V]
	rdb redis.Cmdable
}

func (a aside[V]) get(ctx context.Context, id int64) (v V, err error) {
	key := redisKey(id)
	data, err := a.rdb.Get(ctx, key).Bytes()
	if err == nil {
		return a.decode(data)
	}
	if !errors.Is(err, redis.Nil) {
		return v, err
	}
	v = a.load(id)
	if data, err = a.encode(v); err != nil {
		return v, err
	}
	return v, a.rdb.Set(ctx, key, data, ttl).Err()
}

// getMany serves hits only, since no row times a batch of misses.
func (a aside[V]) getMany(ctx context.Context, ids []int64) ([]V, error) {
	replies, err := a.rdb.MGet(ctx, mapped(ids, redisKey)...).Result()
	if err != nil {
		return nil, err
	}
	values := make([]V, len(ids))
	for i, reply := range replies {
		text, ok := reply.(string)
		if !ok {
			return nil, fmt.Errorf("key %d is not in Redis", ids[i])
		}
		if values[i], err = a.decode(asBytes(text)); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// asBytes spares the peers a copy, as the clients' own Bytes methods do.
func asBytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// openRecipe is what teams write for themselves: otter, whose loader is a singleflight, over go-redis, with pub/sub.
// With pipelined, concurrent commands share go-redis's automatic pipelines.
func openRecipe[V any](s setup[V], pipelined bool) (*instance[V], error) {
	const channel = "invalidations"
	clock := otter.NewCoarseClock(10 * time.Millisecond)
	local, err := otter.New(&otter.Options[int64, V]{
		MaximumSize: s.entries(), ExpiryCalculator: otter.ExpiryWriting[int64, V](maxLag), Clock: clock,
	})
	if err != nil {
		return nil, err
	}
	rdb := s.site.client(s.pooled())
	messages := rdb.Subscribe(context.Background(), channel)
	stop := func() { messages.Close(); rdb.Close(); local.StopAllGoroutines(); clock.Stop() }
	remote := aside[V]{s.source, rdb}
	if _, err = messages.Receive(context.Background()); err == nil && pipelined {
		remote.rdb, err = rdb.AutoPipeline()
	}
	if err != nil {
		stop()
		return nil, err
	}
	go func() { // ends with messages
		for m := range messages.Channel() {
			if id, err := strconv.ParseInt(m.Payload, 10, 64); err == nil {
				local.Invalidate(id)
			}
		}
	}()

	load := otter.LoaderFunc[int64, V](remote.get)
	loadMany := otter.BulkLoaderFunc[int64, V](func(ctx context.Context, ids []int64) (map[int64]V, error) {
		values, err := remote.getMany(ctx, ids)
		found := make(map[int64]V, len(values))
		for i, v := range values {
			found[ids[i]] = v
		}
		return found, err
	})
	return &instance[V]{
		get: func(ctx context.Context, id int64) (V, error) { return local.Get(ctx, id, load) },
		getMany: func(ctx context.Context, ids []int64) ([]V, error) {
			found, err := local.BulkGet(ctx, ids, loadMany)
			return mapped(ids, func(id int64) V { return found[id] }), err
		},
		invalidate: func(ctx context.Context, id int64) error {
			pipe := rdb.Pipeline()
			pipe.Del(ctx, redisKey(id))
			pipe.Publish(ctx, channel, id)
			_, err := pipe.Exec(ctx)
			local.Invalidate(id)
			return err
		},
		close:  stop,
		copies: local.EstimatedSize,
	}, nil
}
