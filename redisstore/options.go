package redisstore

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/keys"
)

const (
	defaultMaxLag  = 5 * time.Second
	minMaxLag      = 50 * time.Millisecond
	defaultTimeout = 200 * time.Millisecond
)

// Options configures a [Store]. The zero value is ready to use.
type Options struct {
	// Prefix begins every key and channel. Processes share caches only under the same one.
	// It is made of letters, digits and "_-./". Default: "larder".
	Prefix string

	// MaxLag bounds how long after an invalidation another process may still return the old value,
	// whatever messages are lost. A process that has not heard from Redis for this long
	// stops trusting its copies. Default: 5 seconds.
	MaxLag time.Duration

	// Mode says how this process hears of invalidations. Processes in different modes can share a cache. Default: PubSub.
	Mode Mode

	// Timeout is how long a read waits for Redis in all, before it goes on without. While Redis
	// shows that it is alive, large values get 50 ms more for each megabyte. Default: 200 ms.
	Timeout time.Duration

	// Logger receives changes of state and background failures. Default: [slog.Default].
	Logger *slog.Logger
}

// Mode is a way to hear of invalidations.
type Mode uint8

const (
	// PubSub subscribes to the invalidations that Larder sends.
	PubSub Mode = iota
	// Tracking is PubSub with Redis's client tracking, so that a DEL of an entry's key or a FLUSHALL, from any client,
	// reaches process memory too. So does an eviction. Each load costs one more small read.
	Tracking
	// TTLOnly is for proxies without SUBSCRIBE. Copies live MaxLag, and Sync returns [errors.ErrUnsupported].
	TTLOnly
)

func (o *Options) check() error {
	o.Prefix, o.MaxLag, o.Timeout = cmp.Or(o.Prefix, "larder"), cmp.Or(o.MaxLag, defaultMaxLag), cmp.Or(o.Timeout, defaultTimeout)
	switch err := keys.CheckName(o.Prefix); {
	case err != nil:
		return fmt.Errorf("Options.Prefix %q %w", o.Prefix, err)
	case o.MaxLag < minMaxLag:
		return fmt.Errorf("Options.MaxLag is %v, and must be at least %v", o.MaxLag, minMaxLag)
	case o.Timeout < time.Millisecond:
		return fmt.Errorf("Options.Timeout is %v, and must be at least 1ms", o.Timeout)
	case o.Mode > TTLOnly:
		return errors.New("Options.Mode is not PubSub, Tracking or TTLOnly")
	}
	return nil
}

func checkClient(client redis.UniversalClient) error {
	switch c := client.(type) {
	case nil:
	case *redis.Client:
		if c != nil {
			return nil
		}
	case *redis.ClusterClient:
		if c != nil && c.Options().ClusterSlots != nil {
			return errors.New("a *redis.ClusterClient with its own ClusterSlots, as from NewFailoverClusterClient, is not supported, " +
				"because its servers cannot say which keys are theirs; for Sentinel, use NewFailoverClient")
		} else if c != nil {
			return nil
		}
	case *redis.Ring:
		return errors.New("a *redis.Ring is not supported, because it moves keys between servers when one fails, " +
			"and old values come back with it; use Cluster")
	default:
		return fmt.Errorf("a %T is not supported; use a *redis.Client or a *redis.ClusterClient", client)
	}
	return errors.New("the client is nil")
}
