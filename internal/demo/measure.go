package demo

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/larder/larder"
)

// Tick is the width of each step in Result.Timeline.
const Tick = 100 * time.Millisecond

// tooLate is how far the demo may fall behind its own schedule before it says so.
const tooLate = 20 * time.Millisecond

// queryMeter counts queries as they are offered to the pool, before any wait
// for a connection.
type queryMeter struct {
	start time.Time

	mu       sync.Mutex // guards the fields below
	timeline []int
	inPool   int
	peak     int
}

func (m *queryMeter) arrive(now time.Time) {
	tick := int(now.Sub(m.start) / Tick)
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(m.timeline) <= tick {
		m.timeline = append(m.timeline, 0)
	}
	m.timeline[tick]++
	m.inPool++
	m.peak = max(m.peak, m.inPool)
}

func (m *queryMeter) leave() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inPool--
}

func (m *queryMeter) summarize(result *Result) {
	m.mu.Lock()
	defer m.mu.Unlock()
	result.Timeline, result.PeakAtOnce = slices.Clone(m.timeline), m.peak
	for _, queries := range m.timeline {
		result.Queries += queries
		result.PeakRate = max(result.PeakRate, queries*int(time.Second/Tick))
	}
}

// sighting is a product's price: as given to a read that began at a time, or as
// set by a change whose invalidation returned at a time.
type sighting struct {
	product, price int64
	at             time.Time
}

// history records what callers saw, to be judged once the run is over.
type history struct {
	mu            sync.Mutex // guards every field
	latencies     []time.Duration
	lateness      []time.Duration // of the demo itself, in starting each event
	reads         []sighting
	changes       map[int64][]sighting // by product
	failedReads   failures
	failedChanges failures
	pending       int // invalidations that returned ErrPending
}

type failures struct {
	count int
	first error
}

func (f *failures) add(err error) {
	if f.count++; f.first == nil {
		f.first = err
	}
}

func (f *failures) note(what string) []string {
	if f.count == 0 {
		return nil
	}
	return []string{sprintf("failed %s: %d; the first: %v", what, f.count, f.first)}
}

func (h *history) addLatency(d time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.latencies = append(h.latencies, d)
}

func (h *history) addLateness(d time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lateness = append(h.lateness, d)
}

func (h *history) addRead(read sighting, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil {
		h.failedReads.add(err)
		return
	}
	h.reads = append(h.reads, read)
}

// addChange keeps a change whose invalidation failed too: the old price is no
// less outdated for that. One that failed before it had a price outdates nothing.
func (h *history) addChange(change sighting, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if errors.Is(err, larder.ErrPending) {
		h.pending++
	} else if err != nil {
		h.failedChanges.add(err)
	}
	if h.changes == nil {
		h.changes = map[int64][]sighting{}
	}
	h.changes[change.product] = append(h.changes[change.product], change)
}

func (h *history) summarize(result *Result) {
	h.mu.Lock()
	defer h.mu.Unlock()
	result.Reads = len(h.reads) + h.failedReads.count
	result.Failed = h.failedReads.count
	result.Notes = slices.Concat(result.Notes, h.failedReads.note("reads"), h.failedChanges.note("price changes"))

	if h.pending > 0 && result.Aftermath == nil {
		result.Notes = append(result.Notes, sprintf("invalidations that returned ErrPending: %d", h.pending))
	}

	result.P99 = p99(h.latencies)
	if late := p99(h.lateness); late > tooLate {
		result.Notes = append(result.Notes,
			sprintf("the machine was short of CPU: 1%% of reads began %s late or more, which p99 includes", millis(late)))
	}
	for _, read := range h.reads {
		if lag := lagBehind(read, h.changes[read.product]); lag > 0 {
			result.Outdated++
			result.WorstLag = max(result.WorstLag, lag)
		}
	}
}

// p99 sorts samples, and returns their 99th percentile by nearest rank.
func p99(samples []time.Duration) time.Duration {
	if len(samples) == 0 {
		return 0
	}
	slices.Sort(samples)
	return samples[(99*len(samples)+99)/100-1]
}

// lagBehind is how long the price that read gave had been superseded when the
// read began. It is zero for a read that was current, or raced with the change.
func lagBehind(read sighting, changes []sighting) time.Duration {
	var lag time.Duration
	for _, change := range changes {
		if change.price > read.price {
			lag = max(lag, read.at.Sub(change.at))
		}
	}
	return lag
}

// logSummary stands in for the fleet's log, so that trouble shows beside the
// figures that it affected. slog writes one record at a time.
type logSummary struct {
	mu    sync.Mutex // guards the fields below
	count int
	first string
}

func (l *logSummary) Write(record []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count++; l.count == 1 {
		l.first = strings.TrimSpace(string(record))
	}
	return len(record), nil
}

func (l *logSummary) summarize(result *Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count > 0 {
		result.Notes = append(result.Notes, sprintf("warnings logged: %d; the first: %s", l.count, l.first))
	}
}
