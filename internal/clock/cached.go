package clock

import (
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	// margin is how near a deadline must be for the real clock to judge it.
	// It is far longer than the cached time can lag in a process that is running.
	margin = 300 * time.Millisecond
	// correctEvery is how many reads a stripe counts between looks at the real clock.
	correctEvery = 32
	// samplePeriod is the least time over which the rate of reads is measured.
	samplePeriod = 2 * time.Millisecond
	// denseGap is the longest mean time between reads in a dense sample.
	denseGap = 10 * time.Microsecond
	// denseSamples in a row begin a dense spell, so one request's burst of reads does not.
	denseSamples = 5
	// spellTimeout without a dense sample ends the spell.
	spellTimeout = 10 * time.Millisecond

	stripesPerCore = 16
	maxStripes     = 256
	cacheLine      = 64
)

// Cached counts reads, and spares them the real clock while they are dense.
//
// A clock that a ticker advances is wrong after the process has been frozen, until the
// ticker's goroutine gets to run. So this one is used only in a dense spell, when the
// readers themselves correct it every few dozen reads. It starts no goroutine.
type Cached struct {
	// ceiling is an instant that has surely not come yet. Outside a dense spell it is Never.
	ceiling atomic.Int64
	due     atomic.Int64 // when the present sample is over
	stripes []stripe
	_       [cacheLine]byte

	mu      sync.Mutex // guards the fields below; readers only ever try it
	began   Time       // start of the present sample
	counted uint64     // Reads at that time
	streak  int        // dense samples in a row
	timer   *time.Timer
	stopped bool
}

type stripe struct {
	reads atomic.Uint64
	_     [cacheLine - 8]byte
}

// Init prepares c for use. The caller must call Stop when done.
func (c *Cached) Init() {
	n := min(stripesPerCore*runtime.GOMAXPROCS(0), maxStripes)
	c.stripes = make([]stripe, 1<<bits.Len(uint(n-1)))
	c.endSpell()
	c.timer = time.AfterFunc(time.Hour, c.endSpell)
	c.timer.Stop()
}

// Before reports whether the deadline is still to come.
func (c *Cached) Before(deadline Time) bool {
	return Time(c.ceiling.Load()) < deadline || Now() < deadline
}

// Count counts one read, and reports whether the caller must now call Correct.
// The two are apart so that Count is inlined.
func (c *Cached) Count() bool {
	// A stack address tells goroutines apart. Mixing in the ceiling, which changes with
	// every sample, soon parts two busy ones that landed on the same stripe.
	var onStack byte
	id := uint64(uintptr(unsafe.Pointer(&onStack))) ^ uint64(c.ceiling.Load()) //nolint:gosec // The address is only hashed.
	id *= 0x9e3779b97f4a7c15
	i, _ := bits.Mul64(id, uint64(len(c.stripes)))
	return c.stripes[i].reads.Add(1)%correctEvery == 0
}

// Reads returns how many times Count was called.
func (c *Cached) Reads() uint64 {
	var n uint64
	for i := range c.stripes {
		n += c.stripes[i].reads.Load()
	}
	return n
}

// Stop stops the timer. From then on, Before always reads the real clock.
func (c *Cached) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	c.timer.Stop()
	c.endSpell()
}

func (c *Cached) endSpell() { c.ceiling.Store(int64(Never)) }

// Correct closes the present sample if it is over, and begins, extends or ends the dense spell.
func (c *Cached) Correct() {
	now := Now()
	late := now.Sub(Time(c.due.Load()))
	if late < 0 {
		return
	}
	if late > spellTimeout {
		c.endSpell() // Without the lock, whose holder may be the one that is held up.
	}
	if !c.mu.TryLock() {
		return
	}
	defer c.mu.Unlock()
	elapsed := now.Sub(c.began)
	if c.stopped || elapsed < samplePeriod {
		return
	}
	reads := c.Reads()
	dense := elapsed < spellTimeout && reads-c.counted >= uint64(elapsed/denseGap)
	c.began, c.counted = now, reads
	c.due.Store(int64(now.Add(samplePeriod)))
	if !dense {
		c.streak = 0
		c.endSpell()
		return
	}
	if c.streak = min(c.streak+1, denseSamples); c.streak == denseSamples {
		// In this order, no ceiling outlives the timer.
		c.ceiling.Store(int64(now.Add(margin)))
		c.timer.Reset(spellTimeout)
	}
}
