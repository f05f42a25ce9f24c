package larder

import (
	"sync/atomic"
	"time"

	"github.com/larder/larder/internal/clock"
)

// pace follows how long a lease and a load take, and how often Redis misses, to choose the order of a miss's steps.
// Its updates may race and be lost, which an estimate can bear.
type pace struct {
	claim, load atomic.Int64 // moving averages of time.Durations; 0 until measured
	missShare   atomic.Int32 // a moving average, in parts of wholeShare
	running     atomic.Int32
	progress    atomic.Int64 // a clock.Time: when a load last ended, or the first of those running began
}

// average adds d to a moving average. The extra nanosecond keeps a measured one from being 0.
func average(mean *atomic.Int64, d time.Duration) {
	if old := mean.Load(); old == 0 {
		mean.Store(int64(d) + 1)
	} else {
		mean.Store(old + (int64(d)+1-old)/8)
	}
}

func (p *pace) loadBegan(now clock.Time) {
	if p.running.Add(1) == 1 {
		p.progress.Store(int64(now))
	}
}

func (p *pace) loadEnded(began, now clock.Time) {
	average(&p.load, now.Sub(began))
	p.progress.Store(int64(now))
	p.running.Add(-1)
}

// redisIsSlower reports whether slots would be held longer for leases than for loads. A source that has stalled is slower.
func (p *pace) redisIsSlower() bool {
	claim, load := p.claim.Load(), p.load.Load()
	return load != 0 && claim > load && (p.running.Load() == 0 || int64(clock.Now())-p.progress.Load() < claim)
}

// wholeShare is the missShare at which every read misses.
const wholeShare = 1 << 10

func (p *pace) noteRead(missed bool) {
	const memory = 32
	old := p.missShare.Load()
	if next := old - (old+memory-1)/memory; missed {
		p.missShare.Store(next + wholeShare/memory)
	} else if old != 0 {
		p.missShare.Store(next)
	}
}

// oftenMisses reports whether a claim that is sent with each read would save more than it wastes.
func (p *pace) oftenMisses() bool { return p.missShare.Load() > wholeShare/4 }
