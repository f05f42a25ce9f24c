package redisstore

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/crew"
)

const (
	// Two pipelines at once let Redis work on one while this process handles the other.
	maxWorkers    = 2
	maxBatchCmds  = 512
	maxBatchBytes = 1 << 20
	// timePerByte extends the timeout for large values: 20 MB/s.
	timePerByte = 50 * time.Nanosecond
	timePerCmd  = 50 * time.Microsecond
	// timeoutSteps divides the timeout, so that a pause of this process costs one step and not all of it.
	timeoutSteps = 4
)

// batcher gathers concurrent commands into pipelines. A command is sent at once
// if a worker is free; batches form only from what arrives while all are busy.
type batcher struct {
	client  *redis.Client
	timeout time.Duration
	ctx     context.Context      // ends when the store closes
	crew    *crew.Crew[*batcher] // runs work

	mu       sync.Mutex // guards the fields below, and the contents of queued batches
	queue    []*batch
	workers  int
	answered clock.Time // when Redis last answered a batch
}

// batch is one pipeline. Its commands may be read once done is closed, and only if err is nil:
// go-redis ignores deadlines by default, so after a timeout it may still be writing to them.
type batch struct {
	cmds  []redis.Cmder
	eras  []eraCheck
	bytes int

	taken          atomic.Bool // a worker has it; nothing more is added
	ended          atomic.Bool
	sent, received clock.Time
	err            error
	done           chan struct{}
}

// eraCheck is the one run of the era script that a batch has for a cache.
type eraCheck struct {
	shelf *shelf
	cmd   *redis.Cmd
}

// send queues the commands, which move about the given number of bytes, in one batch.
// If s is not nil the batch also checks its era.
func (b *batcher) send(s *shelf, bytes int, cmds ...redis.Cmder) *batch {
	b.mu.Lock()
	defer b.mu.Unlock()

	var last *batch
	if n := len(b.queue); n > 0 {
		last = b.queue[n-1]
	}
	if last == nil || len(last.cmds) >= maxBatchCmds || last.bytes >= maxBatchBytes {
		last = &batch{done: make(chan struct{})}
		b.queue = append(b.queue, last)
	}
	last.cmds = append(last.cmds, cmds...)
	last.bytes += bytes
	if s != nil && last.eraOf(s) == nil {
		last.eras = append(last.eras, eraCheck{s, s.eraCommand()})
	}
	b.startWorker()
	return last
}

func (b *batcher) startWorker() {
	if b.workers < maxWorkers && len(b.queue) > 0 {
		b.workers++
		b.crew.Go(b)
	}
}

// work runs until the queue is empty, or until a batch of its own times out.
func (b *batcher) work() {
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	for p := b.take(0); p != nil; p = b.take(p.received) {
		p.sent = clock.Now()
		stop := b.watch(p, cancel)
		err := b.exec(ctx, p)
		stop()
		if !p.end(err) {
			return
		}
	}
}

func (b *batcher) take(answered clock.Time) *batch {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.answered = max(b.answered, answered)
	if len(b.queue) == 0 {
		b.workers--
		return nil
	}
	p := b.queue[0]
	b.queue = slices.Delete(b.queue, 0, 1)
	p.taken.Store(true)
	return p
}

// exec sends the batch. Eras are checked last: one that stands then has stood throughout.
func (b *batcher) exec(ctx context.Context, p *batch) error {
	if b.ctx.Err() != nil {
		return larder.ErrClosed
	}
	cmds := p.cmds
	for _, check := range p.eras {
		cmds = append(cmds, check.cmd)
	}
	// Each command carries its own error, so those of the pipeline add nothing.
	pipe := b.client.Pipeline()
	_ = pipe.BatchProcess(ctx, cmds...)
	_, _ = pipe.Exec(ctx)

	if slices.ContainsFunc(cmds, lacksScript) {
		// All of it runs again, so that values and their era come from one connection.
		for _, s := range allScripts {
			pipe.ScriptLoad(ctx, s.source)
		}
		_ = pipe.BatchProcess(ctx, cmds...)
		_, _ = pipe.Exec(ctx)
	}
	return nil
}

func lacksScript(cmd redis.Cmder) bool {
	return cmd.Err() != nil && redis.HasErrorPrefix(cmd.Err(), "NOSCRIPT")
}

// watch times the batch out unless stop is called first. Its worker is then written off and replaced.
func (b *batcher) watch(p *batch, cancel func()) (stop func()) {
	limit := b.timeout + time.Duration(p.bytes)*timePerByte + time.Duration(len(p.cmds))*timePerCmd
	var timer atomic.Pointer[time.Timer]
	var step func(left int)
	step = func(left int) {
		timer.Store(time.AfterFunc(limit/timeoutSteps, func() {
			runtime.Gosched() // The reply may be here, with its reader waiting for a processor.
			if p.ended.Load() {
				return
			}
			if left > 1 {
				step(left - 1)
			} else if err := fmt.Errorf("no reply from Redis in %v", limit); p.end(err) {
				cancel()
				b.writeOff(p, err)
			}
		}))
	}
	step(timeoutSteps)
	return func() { timer.Load().Stop() }
}

// writeOff frees the place of a worker that is stuck on p. If Redis has answered nothing
// else meanwhile, the queued batches fail too, rather than each wait its own timeout.
func (b *batcher) writeOff(p *batch, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.workers--
	if b.answered < p.sent {
		for _, queued := range b.queue {
			queued.taken.Store(true)
			queued.end(err)
		}
		b.queue = nil
	}
	b.startWorker()
}

// end reports whether this call was the one that ended the batch.
func (p *batch) end(err error) bool {
	if p.ended.Swap(true) {
		return false
	}
	p.received, p.err = clock.Now(), err
	close(p.done)
	return true
}

// wait returns the error of the batch, or that of ctx if it ends first.
func (p *batch) wait(ctx context.Context) error {
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// result is wait, followed by the error of one of the batch's commands.
func (p *batch) result(ctx context.Context, cmd redis.Cmder) error {
	if err := p.wait(ctx); err != nil {
		return err
	}
	return cmd.Err()
}

func (p *batch) eraOf(s *shelf) *redis.Cmd {
	for _, check := range p.eras {
		if check.shelf == s {
			return check.cmd
		}
	}
	return nil
}
