package redisstore

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/larder/larder/internal/clock"
)

const (
	// ticksPerTimeout divides the timeout. A pause of this process costs one tick, and not all of them.
	ticksPerTimeout = 16
	// A batch is not late until it has had this time for its size: 20 MB/s.
	timePerByte = 50 * time.Nanosecond
	timePerCmd  = 50 * time.Microsecond
)

var errTooSlow = errors.New("this read has used up its time for Redis")

// stopwatch counts the time for which Redis keeps a batcher waiting. A wall clock would also count
// this process's own pauses and backlog, and send its reads to the source just when it is busiest.
type stopwatch struct {
	timer   *time.Timer
	ticking bool
	tick    *tick // the next one
	silence int   // ticks since the node last answered
	// slow is set if the latest batch to be answered was well overdue. Readers then get no extra time
	// for the number of commands in the next, or one who waits through several would gain a tick with each.
	slow    bool
	probing bool
	alive   clock.Time // when the latest probe to be answered was sent
}

// tick is one step of a stopwatch, in a chain. next is set when passed is closed.
type tick struct {
	passed chan struct{}
	next   *tick
}

func newTick() *tick { return &tick{passed: make(chan struct{})} }

// startStopwatch is called with the batcher's mutex held.
func (b *batcher) startStopwatch() {
	switch {
	case b.ticking:
	case b.timer == nil:
		b.timer = time.AfterFunc(b.timeout/ticksPerTimeout, b.onTick)
	default:
		b.timer.Reset(b.timeout / ticksPerTimeout)
	}
	b.ticking = true
}

func (b *batcher) onTick() {
	runtime.Gosched() // The reply may be here, with its reader waiting for a processor.
	b.mu.Lock()
	lost, queued := b.advance()
	alive := b.alive
	b.mu.Unlock()
	if len(lost) == 0 {
		return
	}
	err := fmt.Errorf("no reply from Redis in %v", b.timeout)
	for _, p := range lost {
		if alive < p.sent { // Otherwise the fault is the batch's, such as a reply of a size that nobody expected.
			b.breaker.record(err)
		}
		p.abandon()
	}
	for _, p := range lost {
		b.end(p, err)
	}
	for _, p := range queued {
		p.end(err)
	}
}

// advance returns the batches that have timed out, whose workers it writes off. If the node has
// answered nothing meanwhile, the queued ones go too, rather than each wait its own timeout.
func (b *batcher) advance() (lost, queued []*batch) {
	if b.ticking = false; len(b.running) == 0 {
		b.silence = 0
		return nil, nil
	}
	b.silence++
	now, late, dead := clock.Now(), false, b.silence >= ticksPerTimeout
	b.running = slices.DeleteFunc(b.running, func(p *batch) bool {
		switch overdue := now.Sub(p.sent) - time.Duration(p.bytes)*timePerByte; {
		case overdue > time.Duration(p.size)*timePerCmd:
			p.strikes, late = p.strikes+1, true
		case overdue > 0 && b.slow:
			late = true
		}
		doubt := p.strikes == 0 && b.silence >= ticksPerTimeout/8 || p.strikes >= ticksPerTimeout/4 && b.alive < p.sent
		if doubt && b.breaker != nil && !b.probing {
			b.probing = true
			go b.seekSignOfLife()
		}
		if !dead && p.strikes < ticksPerTimeout {
			return false
		}
		lost = append(lost, p)
		return true
	})
	if late {
		b.tick.next = newTick()
		close(b.tick.passed)
		b.tick = b.tick.next
	}
	if dead {
		queued, b.queue, b.silence = b.queue, nil, 0
	}
	b.workers -= len(lost)
	b.startWorker()
	b.startStopwatch()
	return lost, queued
}

// seekSignOfLife tells a large transfer from a dead server, by asking on another connection.
func (b *batcher) seekSignOfLife() {
	sent := clock.Now()
	alive := b.breaker.probe() == nil
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.probing = false; alive {
		b.silence, b.alive = 0, sent
	}
}

// waitWithin is wait for a sender who has spent some ticks already, and has a timeout's worth in all.
func (p parcel) waitWithin(ctx context.Context, spent *int) error {
	if p.tick == nil {
		return p.err
	}
	for t := p.tick; *spent < ticksPerTimeout; t, *spent = t.next, *spent+1 {
		select {
		case <-p.done:
			return p.err
		default:
		}
		select {
		case <-p.done:
			return p.err
		case <-ctx.Done():
			return ctx.Err()
		case <-t.passed:
		}
	}
	return errTooSlow
}
