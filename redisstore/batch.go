package redisstore

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
)

// batch is one pipeline. Its commands may be read once done is closed, and only if err is nil:
// go-redis ignores deadlines by default, so after a timeout it may still be writing to them.
type batch struct {
	cmds   []redis.Cmder
	joints []*joint
	eras   []eraCheck
	// size counts commands, and the keys of joint runs.
	size, bytes int

	taken   atomic.Bool // a worker has it; nothing more is added
	abandon func()      // keeps go-redis from retrying
	strikes int         // the ticks for which it has been late

	sent, received clock.Time
	err            error
	done           chan struct{}
}

// parcel is one sender's share in a batch.
type parcel struct {
	*batch
	// tick is the stopwatch's when it was sent.
	tick *tick
}

func failedParcel(err error) parcel {
	p := &batch{done: make(chan struct{})}
	p.end(err)
	return parcel{batch: p}
}

func (p *batch) put(cmds ...redis.Cmder) { p.cmds, p.size = append(p.cmds, cmds...), p.size+len(cmds) }

func (p *batch) end(err error) {
	p.taken.Store(true)
	p.received, p.err = clock.Now(), err
	close(p.done)
}

// noteLateSize learns from a reply that came too late, so that the next read of a large value is given the time.
func (p *batch) noteLateSize() {
	largest := 0
	for _, cmd := range p.cmds {
		if read, ok := cmd.(*redis.Cmd); ok && read.Name() == "hmget" {
			fields, _ := read.Slice()
			largest = max(largest, len(textAt(fields, 1)))
		}
	}
	for _, check := range p.eras {
		if largest > 0 && check.shelf != nil {
			check.shelf.noteSize(largest)
		}
	}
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

// answered reports whether the batch's commands may be read.
func (p *batch) answered() bool {
	select {
	case <-p.done:
		return p.err == nil
	default:
		return false
	}
}
