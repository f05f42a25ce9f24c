//go:build unix

package chaos

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/history"
)

func (p *process) begin(kind history.Kind, c cacheID, key uint32) history.Event {
	return history.Event{Kind: kind, Process: p.id, Cache: uint8(c), Key: key, Start: history.Now()}
}

// end records the event. It ends now, unless it has an end already.
func (p *process) end(e history.Event, outcome history.Outcome) {
	if e.Outcome = outcome; e.End == 0 {
		e.End = history.Now()
	}
	p.log.Record(e)
}

func (p *process) accept(c cacheID, key uint32, v value) {
	e := p.begin(history.Accept, c, key)
	e.At, e.Version = v.At, v.Version
	p.end(e, history.OK)
}

var origins = map[larder.Origin]history.Flags{
	larder.FromMemory: history.FromMemory, larder.FromRedis: history.FromRedis, larder.FromSource: history.FromSource,
}

func (p *process) getInfo(ctx context.Context, c cacheID, key uint32) (value, error) {
	e := p.begin(history.Get, c, key)
	v, info, err := p.caches[c].GetInfo(ctx, key)
	if e.Flags = origins[info.From]; info.Stale {
		e.Flags |= history.Stale
	}
	p.endRead(ctx, e, v, err)
	return v, err
}

func (p *process) get(ctx context.Context, c cacheID, key uint32) (value, error) {
	if c == quotes {
		return p.getInfo(ctx, c, key) // Only a value that is marked stale is excused from MaxLag.
	}
	e := p.begin(history.Get, c, key)
	v, err := p.caches[c].Get(ctx, key)
	p.endRead(ctx, e, v, err)
	return v, err
}

func (p *process) peek(ctx context.Context, c cacheID, key uint32) {
	e := p.begin(history.Peek, c, key)
	v, found, err := p.caches[c].Peek(ctx, key)
	if !found && err == nil {
		p.end(e, history.Miss)
		return
	}
	p.endRead(ctx, e, v, err)
}

// getMany takes keys that are all different.
func (p *process) getMany(ctx context.Context, c cacheID, keys []uint32) {
	e := p.begin(history.GetMany, c, 0)
	values, err := p.caches[c].GetMany(ctx, keys)
	e.End = history.Now()
	batch, isPartial := errors.AsType[*larder.BatchError[uint32]](err)
	for _, e.Key = range keys {
		v, found := values[e.Key]
		switch {
		case found:
			p.endRead(ctx, e, v, nil)
		case isPartial:
			p.endRead(ctx, e, v, cmp.Or(batch.Failed[e.Key], larder.ErrNotFound))
		default:
			p.endRead(ctx, e, v, cmp.Or(err, larder.ErrNotFound))
		}
	}
}

func (p *process) endRead(ctx context.Context, e history.Event, v value, err error) {
	c := cacheID(e.Cache)
	switch {
	case err == nil:
		e.At, e.Part, e.Version, e.Tag = v.At, v.Part, v.Version, v.Tag
		if want := newValue(c, e.Key, v.Version, v.At); v.Tag != want.Tag || !bytes.Equal(v.Payload, want.Payload) {
			p.end(e, history.Damaged)
			return
		}
		v.Payload[0]++ // No other caller may see this.
		p.end(e, history.OK)
	case errors.Is(err, larder.ErrNotFound) && c == sessions:
		p.end(e, history.Miss)
	case errors.Is(err, larder.ErrNotFound):
		p.end(e, history.Absent)
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		p.end(e, history.GaveUp)
	case strings.Contains(err.Error(), errSource.Error()): // From another process it arrives as text.
		p.end(e, history.SourceFailed)
	default:
		if c != sessions {
			p.log.Notef("p%d: %v", p.id, err)
		}
		p.end(e, history.Failed)
	}
}

// write changes a row, and returns its new version.
func (p *process) write(c cacheID, key uint32) uint32 {
	e := p.begin(history.Write, c, key)
	e.At, e.Version = e.Start, p.row(c, key).Add(1)
	p.end(e, history.OK)
	return e.Version
}

// update changes a row, and invalidates its key and then whatever is built from it.
func (p *process) update(ctx context.Context, c cacheID, key uint32) {
	p.write(c, key)
	if _, built := partOf(c, key); c != items || built {
		p.invalidate(ctx, c, key, 0)
	} else if key%2 == 0 {
		part := p.invalidate(ctx, items, key, 0)
		p.invalidate(ctx, items, key+keyCount, part)
		p.invalidate(ctx, pages, key, part)
	} else {
		p.invalidate(ctx, pages, key, p.invalidateWithWhole(ctx, key))
	}
	p.latest[c].Store(key)
}

// invalidate returns the call's start if it returned nil. part is that result for the value's part, or 0.
func (p *process) invalidate(ctx context.Context, c cacheID, key uint32, part history.Time) history.Time {
	e := p.begin(history.Invalidate, c, key)
	e.Part = part
	return p.endInvalidation(e, p.caches[c].Invalidate(ctx, key))
}

// invalidateWithWhole invalidates an item and the item that is built from it, in one call.
func (p *process) invalidateWithWhole(ctx context.Context, key uint32) history.Time {
	e := p.begin(history.Invalidate, items, key)
	err := p.caches[items].Invalidate(ctx, key+keyCount, key)
	e.End = history.Now()
	part := p.endInvalidation(e, err)
	e.Key, e.Part = key+keyCount, part
	return p.endInvalidation(e, err)
}

func (p *process) invalidateTag(ctx context.Context, tag uint8) {
	e := p.begin(history.InvalidateTag, items, 0)
	e.Tag = tag
	p.endInvalidation(e, p.caches[items].InvalidateTags(ctx, fmt.Sprint(tag)))
}

func (p *process) clear(ctx context.Context, c cacheID) {
	e := p.begin(history.Clear, c, 0)
	p.endInvalidation(e, p.caches[c].Clear(ctx))
}

func (p *process) endInvalidation(e history.Event, err error) history.Time {
	switch {
	case err == nil:
		p.end(e, history.OK)
		return e.Start
	case errors.Is(err, larder.ErrPending), e.Kind == history.Set: // The previous value is gone even if Set fails.
		p.setbacks.Add(1)
		p.end(e, history.Pending)
	default:
		p.log.Notef("p%d: %v", p.id, err)
		p.end(e, history.Failed)
	}
	return 0
}

func (p *process) set(ctx context.Context, key uint32) {
	e := p.begin(history.Set, sessions, key)
	e.At, e.Version = e.Start, p.row(sessions, key).Add(1)
	p.endInvalidation(e, p.caches[sessions].Set(ctx, key, newValue(sessions, key, e.Version, e.At)))
	p.latest[sessions].Store(key)
}

func (p *process) sync(ctx context.Context) error {
	e := p.begin(history.Sync, 0, 0)
	err := p.store.Sync(ctx)
	if err == nil {
		p.end(e, history.OK)
	} else if !errors.Is(err, errors.ErrUnsupported) {
		p.setbacks.Add(1)
		p.end(e, history.Failed)
	}
	return err
}

// deliver waits until the process owes nothing. While every node is in reach an invalidation waits behind
// those that are owed, though on a cluster only for a time. So it asks for a run of quick ones, with keys on every node.
func (p *process) deliver(ctx context.Context) error {
	probes := make([]uint32, 64)
	for i := range probes {
		probes[i] = ^uint32(i)
	}
	e := p.begin(history.Delivered, 0, 0)
	err := eventually(ctx, func() error {
		for range 3 {
			began := time.Now()
			if err := p.caches[herds].Invalidate(ctx, probes...); err != nil {
				return err
			}
			if took := time.Since(began); took >= p.timeout {
				return fmt.Errorf("an invalidation took %v", took)
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("p%d still cannot invalidate, though every fault has healed: %w", p.id, err)
	}
	p.end(e, history.OK)
	return nil
}

// eventually calls try until it returns nil, or patience runs out.
func eventually(ctx context.Context, try func() error) error {
	for deadline := time.Now().Add(patience); ; clock.Sleep(ctx, 10*time.Millisecond) {
		if err := try(); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}
