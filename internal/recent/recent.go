// Package recent remembers when things were last invalidated, in bounded memory.
//
// Things are known by a hash. What has been forgotten counts as invalidated when the newest
// forgotten thing was, so a collision or a full log can only make an answer too recent.
package recent

import (
	"sync"
	"sync/atomic"

	"github.com/larder/larder/internal/clock"
)

// Capacity is how many of the latest distinct things are known exactly, at least.
const Capacity = 1 << 15

// Mark is an invalidation's place in the log's order, and its time. The zero Mark is before all others.
type Mark struct {
	Seq uint64
	At  clock.Time
}

// Log is safe for concurrent use, and its zero value is empty.
type Log struct {
	seq atomic.Uint64 // latest.Seq

	mu         sync.RWMutex // guards the fields below
	young, old map[uint64]Mark
	latest     Mark
	oldLatest  Mark // the newest in old
	floor      Mark // the newest that was forgotten
}

// Seq returns the number of invalidations so far. It takes no lock.
func (l *Log) Seq() uint64 { return l.seq.Load() }

// Add records one invalidation of the things.
func (l *Log) Add(hashes ...uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest = Mark{l.seq.Add(1), clock.Now()}
	for _, hash := range hashes {
		if len(l.young) >= Capacity {
			l.floor = later(l.floor, l.oldLatest)
			l.old, l.oldLatest, l.young = l.young, l.latest, nil
		}
		if l.young == nil {
			l.young = map[uint64]Mark{}
		}
		l.young[hash] = l.latest
	}
}

// AddAll records an invalidation of everything.
func (l *Log) AddAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest = Mark{l.seq.Add(1), clock.Now()}
	l.floor, l.young, l.old = l.latest, nil, nil
}

// Last returns the latest invalidation of any of the things.
func (l *Log) Last(hashes ...uint64) Mark {
	l.mu.RLock()
	defer l.mu.RUnlock()
	last := l.floor
	for _, hash := range hashes {
		last = later(last, later(l.young[hash], l.old[hash]))
	}
	return last
}

// Latest returns the latest invalidation of anything.
func (l *Log) Latest() Mark {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.latest
}

func later(a, b Mark) Mark {
	if b.Seq > a.Seq {
		return b
	}
	return a
}
