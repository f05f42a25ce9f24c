package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/larder/larder/internal/trace"
)

const (
	replayMemory  = 2 << 20
	replayLatency = 2 * time.Millisecond
	replayCallers = 8 // in each instance
	writeShare    = 0.01
)

type request struct {
	id       int64
	instance int
	write    bool
}

// readTrace deals a trace's first requests out to instances at random, and makes some of them writes, the same way each time.
func readTrace(dir, name string, limit int) (requests []request, err error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	path := ""
	for _, f := range files {
		if stem, _, _ := strings.Cut(f.Name(), "."); stem == name {
			path = filepath.Join(dir, f.Name())
		}
	}
	if path == "" {
		return nil, fmt.Errorf("%s has no trace named %s", dir, name)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	random, ids := rand.New(rand.NewPCG(3, 3)), map[string]int64{}
	for r, err := range trace.Read(f) {
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if _, ok := ids[r.Key]; !ok {
			ids[r.Key] = int64(len(ids))
		}
		requests = append(requests, request{ids[r.Key], random.IntN(fleetSize), random.Float64() < writeShare})
		if len(requests) == limit {
			break
		}
	}
	if len(requests) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	return requests, nil
}

func (l *lab) replayRow(name string) row {
	r := row{
		name:   "target/replay-" + name,
		rounds: l.replayRounds,
		measures: []measure{
			{unit: "reads/CPU second", goals: []goal{{bound: 2, of: bestPeer}}},
			{"loads", true, []goal{{1, bestPeer, true}}},
			{unit: "% of CPU in Redis", lower: true},
			{unit: "KiB of heap/instance", lower: true},
		},
		enter: func() ([]entrant, error) {
			requests, err := readTrace(l.traces, name, l.replayRequests)
			w := l.baseWorkload(replayCallers)
			w.memory, w.latency = replayMemory, replayLatency
			return field(contenders[product](l), func(c contender[product]) ([]float64, error) { return w.replay(c, requests) }), err
		},
	}
	if l.traces == "" {
		r.skip = "it needs -traces, a directory with " + name + ".txt.gz (see docs/hit-ratio.md)"
	}
	return r
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func (w workload[V]) replay(c contender[V], requests []request) ([]float64, error) {
	if err := w.site.flush(); err != nil {
		return nil, err
	}
	heap := liveHeap()
	return w.instances(c, fleetSize, func(all []*instance[V]) ([]float64, error) {
		before := w.loads.Load()
		spent, err := w.timed(w.site, func() (int, error) { return w.offer(all, requests) })
		cpu := spent.ownCPU + spent.redisCPU
		return []float64{float64(spent.ops) / cpu, float64(w.loads.Load() - before), 100 * spent.redisCPU / cpu, (liveHeap() - heap) / fleetSize / kb}, err
	})
}

// offer sends the requests at a fixed rate, so that every contender's copies age alike, and counts the reads.
func (w workload[V]) offer(all []*instance[V], requests []request) (reads int, err error) {
	group, ctx := errgroup.WithContext(context.Background())
	queues := mapped(all, func(in *instance[V]) chan request {
		queue, read := make(chan request, 64), w.reader(in)
		for range w.callers {
			group.Go(func() error {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				for r := range queue {
					op := read
					if r.write {
						op = in.invalidate
					}
					if err := op(ctx, r.id); err != nil {
						return err
					}
				}
				return nil
			})
		}
		return queue
	})
	start := time.Now()
	for i := 0; i < len(requests) && ctx.Err() == nil; i++ {
		time.Sleep(time.Duration(i)*time.Second/time.Duration(w.replayRate) - time.Since(start))
		r := requests[i]
		if !r.write {
			reads++
		}
		select {
		case queues[r.instance] <- r:
		case <-ctx.Done():
		}
	}
	for _, queue := range queues {
		close(queue)
	}
	err = group.Wait()
	return reads, errors.Join(append(mapped(all, (*instance[V]).settled), err)...)
}
