package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/redisproc"
	"github.com/larder/larder/internal/urls"
)

// redisServer is the Redis that the fleet shares.
type redisServer struct {
	description string
	embedded    bool
	options     redis.Options
	close       func() error
}

// openRedis uses the server at url, else a private redis-server, else the
// embedded one.
func openRedis(ctx context.Context, url string) (*redisServer, error) {
	if url != "" {
		return reachRedis(ctx, url)
	}
	proc, err := redisproc.New()
	if errors.Is(err, redisproc.ErrNotInstalled) {
		return embedRedis()
	}
	if err != nil {
		return nil, err
	}
	return &redisServer{
		description: "a private redis-server",
		options:     redis.Options{Addr: proc.Addr},
		close:       proc.Close,
	}, nil
}

func reachRedis(ctx context.Context, url string) (*redisServer, error) {
	options, err := urls.Redis(url)
	if err != nil {
		return nil, err
	}
	probe := *options
	probe.MaxRetries, probe.DialerRetries, probe.ContextTimeoutEnabled = -1, 1, true
	client := redis.NewClient(&probe)
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := client.Ping(ctx).Err(); err != nil {
		return nil, fmt.Errorf("cannot use Redis at %s: %w", options.Addr, err)
	}
	return &redisServer{
		description: "the server at " + options.Addr,
		options:     *options,
		close:       func() error { return nil },
	}, nil
}

func embedRedis() (*redisServer, error) {
	server, err := miniredis.Run()
	if err != nil {
		return nil, fmt.Errorf("start the embedded Redis: %w", err)
	}
	// Its keys age only when told to.
	stop := make(chan struct{})
	var ager sync.WaitGroup
	ager.Go(func() { // close stops it
		ticker := time.NewTicker(100 * time.Millisecond)
		defer ticker.Stop()
		for last := time.Now(); ; {
			select {
			case <-stop:
				return
			case now := <-ticker.C:
				server.FastForward(now.Sub(last))
				last = now
			}
		}
	})
	return &redisServer{
		description: "embedded (miniredis), as redis-server is not on PATH; it is much slower, so the shop is smaller",
		embedded:    true,
		options:     redis.Options{Addr: server.Addr()},
		close: func() error {
			close(stop)
			ager.Wait()
			server.Close()
			return nil
		},
	}, nil
}

// removeKeys deletes the keys under prefix, which holds no glob characters.
func (s *redisServer) removeKeys(prefix string) error {
	const batch = 1000
	ctx, cancel := context.WithTimeout(context.Background(), cleanUpTimeout)
	defer cancel()
	client := redis.NewClient(new(s.options))
	defer client.Close()

	// The embedded server's cursor skips keys if some are deleted during the scan.
	scan := client.Scan(ctx, 0, prefix+"*", batch).Iterator()
	keys := slices.Collect(scan.Vals(ctx))
	err := scan.Err()
	for chunk := range slices.Chunk(keys, batch) {
		if err == nil {
			err = client.Unlink(ctx, chunk...).Err()
		}
	}
	if err != nil {
		return fmt.Errorf("keys %s* are left in Redis until they expire: %w", prefix, err)
	}
	return nil
}
