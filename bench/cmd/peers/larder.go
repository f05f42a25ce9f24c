package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/redisstore"
)

var warnings = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

// A node is one process's Larder.
type node[V any] struct {
	*larder.Cache[int64, V]
	store *redisstore.Store
	rdb   redis.UniversalClient
}

func openNode[V any](s setup[V], change tweak[V]) (*node[V], error) {
	opts := larder.Options[int64, V]{
		Name: "product", TTL: ttl, MaxBytes: int64(s.memory), Logger: warnings,
		Load: func(_ context.Context, id int64) (V, error) { return s.load(id), nil },
	}
	storeOpts := redisstore.Options{Timeout: s.patience, Logger: warnings}
	if change != nil {
		change(&opts, &storeOpts)
	}
	n := &node[V]{rdb: s.site.client(redis.UniversalOptions{})}
	var err error
	if n.store, err = redisstore.New(n.rdb, storeOpts); err != nil {
		return nil, errors.Join(err, n.rdb.Close())
	}
	opts.Store = n.store
	if n.Cache, err = larder.New(opts); err != nil {
		return nil, errors.Join(err, n.store.Close(), n.rdb.Close())
	}
	return n, nil
}

func (n *node[V]) close() {
	n.Close()
	n.store.Close()
	n.rdb.Close()
}

// healthy fails if Larder got its answers by doing without Redis, which callers do not see.
func (n *node[V]) healthy() error {
	if s := n.Stats(); s.RedisErrors+s.CorruptEntries+s.OversizeValues+s.LoadsShed > 0 {
		return fmt.Errorf("%d Redis errors, %d corrupt entries, %d oversize values and %d shed loads",
			s.RedisErrors, s.CorruptEntries, s.OversizeValues, s.LoadsShed)
	}
	return nil
}

func (n *node[V]) instance() *instance[V] {
	return &instance[V]{
		get: n.Get,
		getMany: func(ctx context.Context, ids []int64) ([]V, error) {
			found, err := n.GetMany(ctx, ids)
			return mapped(ids, func(id int64) V { return found[id] }), err
		},
		invalidate: func(ctx context.Context, id int64) error { return n.Invalidate(ctx, id) },
		close:      n.close,
		settle:     n.healthy,
		copies:     func() int { return n.Stats().Entries },
	}
}

func larderWith[V any](name string, change tweak[V]) contender[V] {
	return contender[V]{name, name, func(s setup[V]) (*instance[V], error) {
		n, err := openNode(s, change)
		if err != nil {
			return nil, err
		}
		return n.instance(), nil
	}}
}
