//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/history"
	"github.com/larder/larder/redisstore"
)

const (
	fleetSize = 4
	// leaseLife bounds a calm. In a longer one, a process may have stalled and lost a lease.
	leaseLife = 2 * time.Second
)

// Config describes a run.
type Config struct {
	Topology Topology
	// Seed chooses the faults and each caller's calls. Their timing is the machine's.
	Seed uint64
	// The run does rounds until it has had this many operations, faults and rounds.
	Operations, Faults, Rounds int
	// Round is how long the faults of each round go on.
	Round  time.Duration
	MaxLag time.Duration
	// Worker is a command that calls Serve on its standard input and output.
	// Without one the workers share this process, and only quick faults are done.
	Worker []string
}

type run struct {
	Config
	*world
	ctx     context.Context
	dir     string
	redis   *deployment
	members []*member
	spawned uint16
	herded  uint32 // keys that calms have used up
}

// Run does a run, and checks its history. An error means that the run itself went wrong,
// or that the fleet did not recover. What was recorded until then is still checked.
func Run(ctx context.Context, config Config) (result *Result, err error) {
	r := &run{Config: config, ctx: ctx}
	if r.dir, err = os.MkdirTemp("", "larder-chaos-"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.dir)) }()
	if r.world, err = openWorld(r.dir); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	if r.redis, err = deploy(ctx, config.Topology); err != nil {
		return nil, err
	}

	result = &Result{Faults: map[string]int{}}
	err = r.play(result)
	for _, m := range r.members {
		if m.cmd == nil || err == nil {
			err = errors.Join(err, m.call(context.WithoutCancel(ctx), "Close", None(false), nil))
		}
		m.kill()
	}
	h, logErr := r.log.History()
	report := history.Check(h, history.Rules{MaxLag: r.MaxLag, Caches: cacheRules})
	result.Operations, result.calls, result.violations = report.Operations(), report.String(), report.Err()
	return result, errors.Join(err, logErr, r.redis.close())
}

func (r *run) spawn() (*member, error) {
	modes := []redisstore.Mode{redisstore.PubSub, redisstore.Tracking, redisstore.TTLOnly}
	mode := modes[int(r.spawned)%len(modes)]
	r.spawned++
	r.log.Notef("p%d starts in mode %v", r.spawned, mode)
	return spawn(r.ctx, r.Worker, Setup{
		Dir: r.dir, ID: r.spawned, Seed: r.Seed, Mode: mode, MaxLag: r.MaxLag,
		Topology: r.Topology, Addrs: r.redis.addrs, Primary: r.redis.primaryName,
	})
}

func (r *run) play(result *Result) error {
	for range fleetSize {
		m, err := r.spawn()
		if err != nil {
			return err
		}
		r.members = append(r.members, m)
	}
	servers, workers := r.newLane(1), r.newLane(2)
	for round := 0; round < r.Rounds || result.FaultCount() < r.Faults || r.log.Operations() < r.Operations; round++ {
		err := r.storm(servers, workers)
		maps.Copy(result.Faults, servers.done)
		maps.Copy(result.Faults, workers.done)
		if err != nil {
			return err
		}
		if err := r.calm(); err != nil {
			return err
		}
		if r.Worker != nil {
			if err := r.measure(result); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) each(do func(*member) error) error {
	var g errgroup.Group
	for _, m := range r.members {
		g.Go(func() error { return do(m) })
	}
	return g.Wait()
}

func (r *run) all(method string) error {
	return r.each(func(m *member) error { return m.call(r.ctx, method, None(false), nil) })
}

// storm runs the workload under faults.
func (r *run) storm(servers, workers *lane) error {
	primaries, err := r.redis.primaries()
	if err = errors.Join(err, r.all("Start")); err != nil {
		return err
	}
	var addrs []string
	for _, s := range primaries {
		addrs = append(addrs, s.Addr)
	}
	var g errgroup.Group
	stop, cancel := context.WithCancel(r.ctx)
	g.Go(func() error { defer cancel(); return servers.breakServers(r.Round) })
	g.Go(func() error { return workers.breakWorkers(stop, addrs) })
	if err := g.Wait(); err != nil {
		return err
	}
	// The workload ends during a fault, so that no later invalidation covers for an owed one that is lost.
	last := Break{Kind: pick(workers, []string{blackHole, refuse})}
	return workers.breakNetwork(pick(workers, r.members), last, func() error { return r.all("Stop") })
}

// calm checks that the fleet has recovered: it owes nothing, holds no old value, and shares its loads again.
func (r *run) calm() error {
	if err := r.all("Deliver"); err != nil {
		return err
	}
	r.log.Notef("nothing is owed")
	clock.Sleep(r.ctx, r.MaxLag)
	if err := r.all("Sweep"); err != nil {
		return err
	}
	r.log.Notef("every key has been read")
	return eventually(r.ctx, r.stampede)
}

// stampede has the fleet read new keys, which are then invalidated and read again. It is recorded as a calm only
// if Redis answered in time throughout, which on a busy machine it may not.
func (r *run) stampede() error {
	keys := make([]uint32, 16)
	for i := range keys {
		r.herded++
		keys[i] = r.herded
	}
	herd := func(keys []uint32) (uint64, error) {
		var total atomic.Uint64
		err := r.each(func(m *member) error {
			var n uint64
			err := m.call(r.ctx, "Herd", keys, &n)
			total.Add(n)
			return err
		})
		return total.Load(), err
	}

	before, err1 := herd(nil)
	calm := history.Event{Kind: history.Calm, Cache: uint8(herds), Start: history.Now()}
	_, err2 := herd(keys)
	var landed bool
	err3 := r.members[int(r.herded)/len(keys)%fleetSize].call(r.ctx, "Scatter", keys[:len(keys)/2], &landed)
	after, err4 := herd(keys)
	calm.End = history.Now()
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	if took := time.Duration(calm.End - calm.Start); after != before || !landed || took >= leaseLife {
		return fmt.Errorf("the fleet has not recovered: %d reads did without Redis in %v, and invalidations landed: %v", after-before, took, landed)
	}
	r.log.Record(calm)
	return nil
}

func (r *run) measure(result *Result) error {
	longLived := r.members[:fleetSize-1]
	if result.usage == nil {
		result.usage = make([][]Usage, len(longLived))
	}
	for i, m := range longLived {
		var u Usage
		if err := m.call(r.ctx, "Measure", None(false), &u); err != nil {
			return err
		}
		result.usage[i] = append(result.usage[i], u)
	}
	return nil
}
