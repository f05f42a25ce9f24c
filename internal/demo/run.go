package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder/larder/internal/clock"
)

// run is one script played against one contender, on a new fleet and with a
// prefix in Redis that no other run has used.
type run struct {
	scale     scale
	script    *script
	contender contender
	db        *database
	redis     *redisServer
	prefix    string

	fleet    fleet
	history  history
	warnings logSummary
	outage   outage
	// abort ends the run, and the demo, for a fault that voids the measurement.
	abort context.CancelCauseFunc
}

func (r *run) play(ctx context.Context) (result Result, err error) {
	ctx, r.abort = context.WithCancelCause(ctx)
	defer r.abort(nil)

	r.fleet = fleet{
		start: func(ctx context.Context) (instance, error) { return r.contender.start(ctx, r) },
		slots: make([]slot, r.scale.instances),
	}
	defer func() {
		r.outage.end() // in case the run was interrupted
		err = errors.Join(err, r.fleet.close(), r.redis.removeKeys(r.prefix))
	}()
	if err := r.fleet.deploy(ctx); err != nil {
		return Result{}, err
	}

	runtime.GC() // so that the previous run's garbage is not charged to this one
	notes := r.warmUp(ctx)
	meter := &queryMeter{start: time.Now()}
	r.db.meter.Store(meter)
	r.offer(ctx, meter.start)
	r.db.meter.Store(nil)
	var aftermath *Aftermath
	if r.script.hasOutage {
		aftermath = r.aftermath(ctx)
	}
	if err := context.Cause(ctx); err != nil {
		return Result{}, err
	}

	result = Result{Contender: r.contender.name, Aftermath: aftermath, Notes: notes}
	meter.summarize(&result)
	r.history.summarize(&result)
	r.warnings.summarize(&result)
	return result, nil
}

// warmUp brings the fleet to its steady state. It returns a note if it could
// not keep to the script.
func (r *run) warmUp(ctx context.Context) (notes []string) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, r.scale.warmUpLimit)
	defer cancel()

	requests := r.script.warmUp
	var next, made atomic.Int64
	var readers sync.WaitGroup
	for range r.scale.instances {
		readers.Go(func() {
			for {
				i := int(next.Add(1)) - 1
				if i >= len(requests) || !sleepUntil(ctx, start.Add(fraction(r.script.warmUpOver, i, len(requests)))) {
					return
				}
				r.fleet.serve(requests[i].instance, func(c instance) {
					if _, err := c.get(ctx, requests[i].product); err == nil {
						made.Add(1)
					} else if deadline, _ := ctx.Deadline(); time.Now().Before(deadline) {
						r.abort(fmt.Errorf("warm-up: %w", err))
					}
				})
			}
		})
	}
	readers.Wait()

	if int(made.Load()) < len(requests) {
		return []string{sprintf("the warm-up ran out of time after %d of %d reads", made.Load(), len(requests))}
	}
	if took, planned := time.Since(start), r.script.warmUpOver; planned > 0 && took > planned*3/2 {
		return []string{sprintf("filling the caches took %s, not %s, which spreads their expiry", millis(took), millis(planned))}
	}
	return nil
}

// offer starts each event when it is due, whether or not the earlier ones have
// finished, as shoppers would. A generator that waited for answers would ease
// off just when the queue grows, and hide it.
func (r *run) offer(ctx context.Context, start time.Time) {
	events := slices.SortedStableFunc(slices.Values(r.script.events), func(a, b event) int {
		return cmp.Compare(a.at, b.at)
	})
	var running sync.WaitGroup
	defer running.Wait()
	for _, e := range events {
		due := start.Add(e.at)
		if !sleepUntil(ctx, due) {
			return
		}
		running.Go(func() {
			r.history.addLateness(time.Since(due))
			e.do(ctx, r, due)
		})
	}
}

// sleepUntil reports whether ctx is still live at t.
func sleepUntil(ctx context.Context, t time.Time) bool {
	if wait := time.Until(t); wait > 0 {
		clock.Sleep(ctx, wait)
	}
	return ctx.Err() == nil
}

// shop is a shopper's read. Its latency counts from when it was due.
func (r *run) shop(ctx context.Context, req request, due time.Time) {
	r.read(ctx, req, due)
	r.history.addLatency(time.Since(due))
}

func (r *run) read(ctx context.Context, req request, due time.Time) {
	ctx, cancel := context.WithDeadline(ctx, due.Add(r.scale.timeout))
	defer cancel()
	r.fleet.serve(req.instance, func(c instance) {
		began := time.Now()
		p, err := c.get(ctx, req.product)
		if err == nil && p.ID != req.product {
			r.abort(fmt.Errorf("a read of product %d returned product %d", req.product, p.ID))
		}
		r.history.addRead(sighting{product: req.product, price: p.Price, at: began}, err)
	})
}

func (r *run) changePrice(ctx context.Context, req request, due time.Time) {
	ctx, cancel := context.WithDeadline(ctx, due.Add(r.scale.timeout))
	defer cancel()
	r.fleet.serve(req.instance, func(c instance) {
		price, err := r.db.raisePrice(ctx, req.product)
		if err == nil {
			err = c.invalidate(ctx, req.product)
		}
		r.history.addChange(sighting{product: req.product, price: price, at: time.Now()}, err)
	})
}
