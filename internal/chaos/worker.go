//go:build unix

package chaos

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/netfault"
	"github.com/larder/larder/redisstore"
)

const defaultTimeout = 200 * time.Millisecond

// Worker is a process as the director sees it. Its methods have the form that net/rpc asks for.
type Worker struct {
	*process
	network netfault.Network
	client  redis.UniversalClient
	seed    uint64
	stop    context.CancelFunc
	working sync.WaitGroup
}

// Setup tells a worker who it is.
type Setup struct {
	Dir      string
	ID       uint16
	Seed     uint64
	Mode     redisstore.Mode
	MaxLag   time.Duration
	Topology Topology
	Addrs    []string
	Primary  string // the name that sentinels know
}

// None is the argument or the result of a method that has none.
type None bool

// Open joins the fleet.
func (w *Worker) Open(s Setup, _ *None) error {
	world, err := openWorld(s.Dir)
	if err != nil {
		return err
	}
	// The pools take minutes to fill. With the default 256 KiB for each connection, that would look like a leak, or hide one.
	const buffer = 4096
	switch s.Topology {
	case Sentinel:
		w.client = redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: s.Primary, SentinelAddrs: s.Addrs, Dialer: w.network.Dial,
			ReadBufferSize: buffer, WriteBufferSize: buffer, PipelineReadBufferSize: buffer, PipelineWriteBufferSize: buffer,
		})
	case Cluster:
		w.client = redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: s.Addrs, Dialer: w.network.Dial,
			ReadBufferSize: buffer, WriteBufferSize: buffer, PipelineReadBufferSize: buffer, PipelineWriteBufferSize: buffer,
		})
	default:
		w.client = redis.NewClient(&redis.Options{
			Addr: s.Addrs[0], Dialer: w.network.Dial,
			ReadBufferSize: buffer, WriteBufferSize: buffer, PipelineReadBufferSize: buffer, PipelineWriteBufferSize: buffer,
		})
	}
	w.seed, w.stop = s.Seed, func() {}
	w.process, err = newProcess(world, s.ID, w.client, redisstore.Options{Mode: s.Mode, MaxLag: s.MaxLag, Timeout: defaultTimeout}, unevenSource(s.MaxLag))
	return err
}

// Start starts the workload.
func (w *Worker) Start(None, *None) error {
	var stop context.Context
	stop, w.stop = context.WithCancel(context.Background())
	w.seed++
	w.working.Go(func() { w.work(stop, w.seed) })
	return nil
}

// Stop has the workload begin no more calls.
func (w *Worker) Stop(None, *None) error {
	w.stop()
	return nil
}

// Deliver waits for the workload's last calls, and then for the invalidations that are owed.
func (w *Worker) Deliver(None, *None) error {
	w.working.Wait()
	return w.deliver(context.Background())
}

// Sweep reads every key.
func (w *Worker) Sweep(None, *None) error {
	w.sweep(context.Background())
	return nil
}

// Herd reads keys of the herds cache, several callers to each, and counts the reads so far that did without Redis.
func (w *Worker) Herd(keys []uint32, redisErrors *uint64) error {
	var wg sync.WaitGroup
	for _, key := range keys {
		for range 3 {
			wg.Go(func() { _, _ = w.getInfo(context.Background(), herds, key) })
		}
	}
	wg.Wait()
	*redisErrors = w.caches[herds].Stats().RedisErrors
	return nil
}

// Scatter invalidates keys of the herds cache, and reports whether Redis answered each time.
func (w *Worker) Scatter(keys []uint32, landed *bool) error {
	*landed = true
	for _, key := range keys {
		w.write(herds, key)
		*landed = w.invalidate(context.Background(), herds, key, 0) != 0 && *landed
	}
	return nil
}

// Break is a fault of a worker's connections to one address, or to all.
type Break struct {
	Kind, Addr string
	Delay      time.Duration
}

const (
	delay       = "delay"
	blackHole   = "black hole"
	dropReplies = "drop replies"
	deafen      = "half-open link"
	cut         = "cut connections"
	refuse      = "refuse connections"
	heal        = "heal"
)

// Break applies a fault, or heals.
func (w *Worker) Break(b Break, _ *None) error {
	map[string]func(string){
		delay:     func(addr string) { w.network.Delay(addr, b.Delay) },
		blackHole: w.network.BlackHole, dropReplies: w.network.DropReplies, deafen: w.network.Deafen,
		cut: w.network.Cut, refuse: w.network.Refuse, heal: w.network.Heal,
	}[b.Kind](b.Addr)
	return nil
}

// Usage is what an idle worker holds.
type Usage struct{ Goroutines, HeapKiB int }

// Measure collects garbage, and returns the usage.
func (w *Worker) Measure(_ None, u *Usage) error {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // Pools are emptied in two.
	runtime.ReadMemStats(&m)
	*u = Usage{runtime.NumGoroutine(), int(m.HeapAlloc >> 10)}
	return nil
}

// Close leaves the fleet. It fails if an invalidation is still owed.
func (w *Worker) Close(None, *None) error {
	w.stop()
	w.working.Wait()
	// The world stays mapped, since a load that the cache has given up on may still record its end.
	return errors.Join(w.close(), w.client.Close())
}
