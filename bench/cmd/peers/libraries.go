package main

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	rediscache "github.com/go-redis/cache/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/viccon/sturdyc"
)

func openRueidis[V any](s setup[V]) (*instance[V], error) {
	opts := rueidis.ClientOption{
		InitAddress:       s.site.addrs,
		PipelineMultiplex: -1, // one connection to each server, so one cache and the fullest pipelines
		CacheSizeEachConn: s.memory / len(s.site.addrs),
		MaxFlushDelay:     20 * time.Microsecond, // its suggested value, which fills pipelines further
	}
	client, err := rueidis.NewClient(opts)
	if err != nil {
		return nil, err
	}
	return &instance[V]{
		get: func(ctx context.Context, id int64) (v V, err error) {
			key := redisKey(id)
			data, err := client.DoCache(ctx, client.B().Get().Key(key).Cache(), maxLag).AsBytes()
			if err == nil {
				return s.decode(data)
			}
			if !rueidis.IsRedisNil(err) {
				return v, err
			}
			v = s.load(id)
			if data, err = s.encode(v); err != nil {
				return v, err
			}
			return v, client.Do(ctx, client.B().Set().Key(key).Value(rueidis.BinaryString(data)).Ex(ttl).Build()).Error()
		},
		getMany: func(ctx context.Context, ids []int64) ([]V, error) {
			gets := mapped(ids, func(id int64) rueidis.CacheableTTL {
				return rueidis.CT(client.B().Get().Key(redisKey(id)).Cache(), maxLag)
			})
			values := make([]V, len(ids))
			for i, reply := range client.DoMultiCache(ctx, gets...) {
				data, err := reply.AsBytes()
				if err == nil {
					values[i], err = s.decode(data)
				}
				if err != nil {
					return nil, err
				}
			}
			return values, nil
		},
		invalidate: func(ctx context.Context, id int64) error {
			return client.Do(ctx, client.B().Del().Key(redisKey(id)).Build()).Error()
		},
		close: client.Close,
	}, nil
}

// openTracking is go-redis's client-side cache.
func openTracking[V any](s setup[V]) (*instance[V], error) {
	opts := s.pooled()
	opts.Protocol = 3
	opts.ClientSideCacheConfig = &redis.ClientSideCacheConfig{MaxMemoryBytes: int64(s.memory / len(s.site.addrs)), MaxStaleness: maxLag}
	opts.ClientSideCacheCoalesceMisses = s.callers > 1
	rdb := s.site.client(opts)
	remote := aside[V]{s.source, rdb}
	return &instance[V]{
		get:        remote.get,
		getMany:    remote.getMany,
		invalidate: func(ctx context.Context, id int64) error { return rdb.Del(ctx, redisKey(id)).Err() },
		close:      func() { rdb.Close() },
	}, nil
}

// openTinyLFU is go-redis/cache. It has no batch read, and tells other instances nothing.
func openTinyLFU[V any](s setup[V]) (*instance[V], error) {
	rdb := s.site.client(s.pooled())
	local := rediscache.NewTinyLFU(s.entries(), maxLag)
	local.UseRandomizedTTL(0) // its jitter only adds, and would pass the bound
	cache := rediscache.New(&rediscache.Options{
		Redis: rdb, LocalCache: local,
		Marshal:   func(v any) ([]byte, error) { return s.encode(v.(V)) },
		Unmarshal: func(data []byte, v any) (err error) { *v.(*V), err = s.decode(data); return err },
	})
	return &instance[V]{
		get: func(ctx context.Context, id int64) (v V, err error) {
			err = cache.Once(&rediscache.Item{
				Ctx: ctx, Key: redisKey(id), Value: &v, TTL: ttl,
				Do: func(*rediscache.Item) (any, error) { return s.load(id), nil },
			})
			return v, err
		},
		invalidate: func(ctx context.Context, id int64) error { return cache.Delete(ctx, redisKey(id)) },
		close:      func() { rdb.Close() },
	}, nil
}

// openSturdyc always uses encoding/json, since sturdyc takes no codec. It tells other instances nothing.
func openSturdyc[V any](s setup[V]) (*instance[V], error) {
	remote := &sturdyStorage{rdb: s.site.client(s.pooled())}
	// The goroutine that evicts continuously cannot be stopped, and would keep each closed instance's memory. A full shard still evicts.
	cache := sturdyc.New[V](s.entries(), 10, maxLag, 10, sturdyc.WithDistributedStorage(remote), sturdyc.WithNoContinuousEvictions())
	text := func(id int64) string { return strconv.FormatInt(id, 10) }
	key := func(id string) string { return "sturdyc:" + id }
	return &instance[V]{
		get: func(ctx context.Context, id int64) (V, error) {
			return cache.GetOrFetch(ctx, key(text(id)), func(context.Context) (V, error) {
				remote.writes.Add(1)
				return s.load(id), nil
			})
		},
		getMany: func(ctx context.Context, ids []int64) ([]V, error) {
			names := mapped(ids, text)
			found, err := cache.GetOrFetchBatch(ctx, names, key, func(context.Context, []string) (map[string]V, error) {
				return nil, errors.New("part of the batch is not in Redis")
			})
			return mapped(names, func(name string) V { return found[name] }), err
		},
		invalidate: func(ctx context.Context, id int64) error {
			defer cache.Delete(key(text(id)))
			return remote.rdb.Del(ctx, key(text(id))).Err()
		},
		settle: func() error {
			remote.writes.Wait()
			if err := remote.failure.Load(); err != nil {
				return *err
			}
			return nil
		},
		close: func() { remote.rdb.Close() },
	}, nil
}

// sturdyStorage is Redis for sturdyc, whose interface has no errors.
type sturdyStorage struct {
	rdb     redis.UniversalClient
	writes  sync.WaitGroup // each load is followed by one Set, in the background
	failure atomic.Pointer[error]
}

func (s *sturdyStorage) ok(err error) bool {
	if err != nil && !errors.Is(err, redis.Nil) {
		failure := err
		s.failure.Store(&failure)
	}
	return err == nil
}

func (s *sturdyStorage) Get(ctx context.Context, key string) ([]byte, bool) {
	data, err := s.rdb.Get(ctx, key).Bytes()
	return data, s.ok(err)
}

func (s *sturdyStorage) Set(ctx context.Context, key string, data []byte) {
	defer s.writes.Done()
	s.ok(s.rdb.Set(ctx, key, data, ttl).Err())
}

func (s *sturdyStorage) GetBatch(ctx context.Context, keys []string) map[string][]byte {
	replies, err := s.rdb.MGet(ctx, keys...).Result()
	s.ok(err)
	found := make(map[string][]byte, len(replies))
	for i, reply := range replies {
		if text, ok := reply.(string); ok {
			found[keys[i]] = asBytes(text)
		}
	}
	return found
}

func (s *sturdyStorage) SetBatch(ctx context.Context, records map[string][]byte) {
	pipe := s.rdb.Pipeline()
	for key, data := range records {
		pipe.Set(ctx, key, data, ttl)
	}
	_, err := pipe.Exec(ctx)
	s.ok(err)
}
