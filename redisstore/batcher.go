package redisstore

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/crew"
	"github.com/larder/larder/internal/observe"
)

const (
	// Two pipelines at once let Redis work on one while this process handles the other.
	minWorkers = 2
	// Over a long round trip, commands would queue for most of one. So there more pipelines
	// may follow, each once it is worth sending, and only while little is in transit.
	maxWorkers    = 6
	longRoundTrip = 500 * time.Microsecond
	worthSending  = 12
	maxInTransit  = 256 << 10

	maxBatchCmds  = 512
	maxBatchBytes = 1 << 20
)

// batcher gathers concurrent commands into pipelines. A command is sent at once
// if a worker is free; batches form only from what arrives while all are busy.
type batcher struct {
	pipes   redis.Cmdable
	timeout time.Duration
	ctx     context.Context      // ends when the node is given up
	crew    *crew.Crew[*batcher] // runs work
	// These are nil in a probe's batcher.
	breaker *breaker
	latency *observe.Histogram

	mu          sync.Mutex // guards the fields below, and the contents of queued batches
	queue       []*batch
	running     []*batch
	workers     int
	mostWorkers int
	// roundTrip follows the shortest recent one, since the others include Redis's backlog.
	roundTrip  time.Duration
	latestTrip time.Duration
	released   int // the size of the latest batch to end
	stopwatch
}

func newBatcher(ctx context.Context, pipes redis.Cmdable, timeout time.Duration) *batcher {
	b := &batcher{pipes: pipes, timeout: timeout, ctx: ctx, mostWorkers: maxWorkers, crew: crew.New((*batcher).work)}
	b.tick = newTick()
	context.AfterFunc(ctx, b.crew.Close)
	return b
}

// send queues the commands, which move about the given number of bytes, in one batch.
// If e is not nil the batch also checks that era.
func (b *batcher) send(e *era, bytes int, cmds ...redis.Cmder) parcel {
	return b.add(e, bytes, func(p *batch) { p.put(cmds...) })
}

// add is send for whatever put adds to the batch.
func (b *batcher) add(e *era, bytes int, put func(*batch)) parcel {
	if err := b.breaker.err(); err != nil {
		return failedParcel(err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()

	var last *batch
	if n := len(b.queue); n > 0 {
		last = b.queue[n-1]
	}
	if last == nil || last.size >= maxBatchCmds || last.bytes >= maxBatchBytes {
		last = &batch{done: make(chan struct{}), cmds: make([]redis.Cmder, 0, b.released+1)}
		b.queue = append(b.queue, last)
	}
	put(last)
	last.bytes += bytes
	if e != nil && last.eraOf(*e) == nil {
		last.eras = append(last.eras, eraCheck{era: *e})
	}
	b.startWorker()
	return parcel{last, b.tick}
}

// startWorker starts one if the queue needs it. One that has no batch yet is on its way to the queue.
func (b *batcher) startWorker() {
	if len(b.queue) > b.workers-len(b.running) && (b.workers < minWorkers || b.roomForMore()) {
		b.workers++
		b.crew.Go(b)
	}
}

// roomForMore reports whether a pipeline beyond minWorkers would be worth sending now.
func (b *batcher) roomForMore() bool {
	if b.workers >= b.mostWorkers || b.roundTrip < longRoundTrip || b.workers > len(b.running) {
		return false
	}
	// It may need a new connection, which takes several round trips. Timing out in those would open the breaker.
	if b.latestTrip > b.timeout/8 {
		return false
	}
	bytes := 0
	for _, p := range b.running {
		bytes += p.bytes
	}
	return bytes < maxInTransit &&
		(b.queue[0].size >= worthSending || clock.Now().Sub(b.running[len(b.running)-1].sent) > b.roundTrip/maxWorkers)
}

// work runs until the queue is empty, or until a batch of its own times out.
func (b *batcher) work() {
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	for p := b.take(cancel); p != nil; p = b.take(cancel) {
		if !b.finish(p, b.exec(ctx, p)) {
			p.noteLateSize()
			return
		}
	}
}

// take gives a worker the next batch, or retires it and returns nil.
func (b *batcher) take(abandon func()) *batch {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 1 && b.queue[0].size < b.released {
		// The senders of the last batch are waking up, and many will send again. This lets those that can run do so first.
		b.mu.Unlock()
		runtime.Gosched()
		b.mu.Lock()
	}
	if len(b.queue) == 0 {
		b.workers--
		return nil
	}
	p := b.queue[0]
	b.queue, b.running = slices.Delete(b.queue, 0, 1), append(b.running, p)
	p.taken.Store(true)
	p.sent, p.abandon = clock.Now(), abandon
	b.startStopwatch()
	return p
}

// finish ends the batch, unless it has timed out. outage is nil if the node answered it.
func (b *batcher) finish(p *batch, outage error) bool {
	b.mu.Lock()
	i := slices.Index(b.running, p)
	if i >= 0 {
		b.running = slices.Delete(b.running, i, i+1)
	}
	if outage == nil {
		b.silence, b.slow = 0, p.strikes >= ticksPerTimeout/4
		b.released, b.latestTrip = p.size, clock.Now().Sub(p.sent)
		b.roundTrip = min(b.latestTrip, b.roundTrip+b.roundTrip/16+longRoundTrip/16)
	}
	b.mu.Unlock()
	if i < 0 {
		return false
	}
	b.breaker.record(outage)
	b.end(p, context.Cause(b.ctx))
	return true
}

// end ends a batch that was sent.
func (b *batcher) end(p *batch, err error) {
	if b.latency != nil {
		b.latency.Add(clock.Now().Sub(p.sent))
	}
	p.end(err)
}

// exec sends the batch. Eras are checked last: one that stands then has stood throughout.
// Each command carries its own error. It returns one only if that shows that the node is unavailable.
func (b *batcher) exec(ctx context.Context, p *batch) error {
	cmds := p.cmds
	for _, j := range p.joints {
		cmds = append(cmds, j.command())
	}
	cmds = p.appendEraChecks(cmds)
	defer func() {
		for i := range p.eras {
			p.eras[i].parse()
		}
	}()
	for pipe := b.pipes.Pipeline(); ctx.Err() == nil; {
		_ = pipe.BatchProcess(ctx, cmds...)
		_, _ = pipe.Exec(ctx)
		again := false
		for _, cmd := range cmds {
			switch err := cmd.Err(); {
			case err == nil:
			case unavailable(err):
				return err
			case replied(err, "NOSCRIPT"):
				again = includeSource(cmd) || again
			}
		}
		// All of it runs again, so that values and their era come from one connection.
		if !again {
			break
		}
	}
	return nil
}
