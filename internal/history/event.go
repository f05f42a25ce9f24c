// Package history records what a fleet's caches were asked and what they answered,
// and checks the record against the promises in docs/guarantees.md.
//
// Each value carries the time at which its loader began. Whether it is old is then one
// comparison with the start of an invalidation, so no search for an ordering is needed.
package history

import (
	"fmt"
	"math"
	"time"
)

// Time is nanoseconds on a clock that all processes of a machine share.
type Time int64

const never = Time(math.MaxInt64)

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Kind says what an event records.
type Kind uint32

// The zero Kind is a record that a killed process left unfinished.
const (
	Get        Kind = iota + 1
	GetMany         // one key of the call
	Peek            // as Get, but it may miss
	Write           // a change to the source
	Invalidate      // one key of the call
	InvalidateTag
	Clear
	Set
	Sync
	Load      // one key's visit to the source
	Accept    // the cache has taken a value from a loader or from Set, so its TTL has begun
	Delivered // at its end, the process no longer owes what it owed at its start
	Calm      // a period with no faults
	kinds
)

var kindNames = [kinds]string{"", "Get", "GetMany", "Peek", "write", "Invalidate", "InvalidateTags", "Clear", "Set", "Sync",
	"load", "accept", "all delivered", "calm"}

func (k Kind) String() string { return kindNames[k] }

func (k Kind) reads() bool { return k == Get || k == GetMany || k == Peek }

func (k Kind) invalidates() bool {
	return k == Invalidate || k == InvalidateTag || k == Clear || k == Set
}

// Outcome says how a call ended.
type Outcome uint8

// The outcomes.
const (
	OK           Outcome = iota
	Absent               // the source has no such key
	Miss                 // not cached, and not loaded
	Pending              // in effect in this process, and owed to the others
	GaveUp               // the caller's context ended
	SourceFailed         // the loader's own error
	Failed               // any other error
	Damaged              // a value whose contents are not those of its key and version
	outcomes
)

func (o Outcome) String() string {
	return [outcomes]string{"ok", "absent", "miss", "pending", "gave up", "source failed", "failed", "damaged"}[o]
}

// Flags qualify an event.
type Flags uint8

// A read that asked for its Info has one of the first three.
const (
	FromMemory Flags = 1 << iota
	FromRedis
	FromSource
	Stale     // the read was marked stale
	SameBatch // the load shares a call of the loader with one that lacks this flag
)

// Event is one call. It holds no pointers, so that processes can share a file of them.
type Event struct {
	Start, End Time
	// At names a value: it is when its loader, or its Set, began.
	At Time
	// Part, in a read, is the At of the value that this one was built from. In an
	// invalidation it is the start of the part's invalidation, if that has returned nil.
	Part         Time
	Key, Version uint32
	Process      uint16 // from 1; a restarted process has a new number
	Tag          uint8  // 0 for none
	Cache        uint8  // an index of Rules.Caches
	Outcome      Outcome
	Flags        Flags
	Kind         Kind
}

// Note is a line of text for timelines, such as a fault or an error's message.
type Note struct {
	At   Time
	Text string
}

// History is a record of events, in any order.
type History struct {
	Events []Event
	Notes  []Note
}

// Rules are the settings that the promises depend on.
type Rules struct {
	MaxLag time.Duration
	Caches []CacheRules
}

// CacheRules are one cache's settings, named as in larder.Options.
type CacheRules struct {
	Name                               string
	TTL, NotFoundTTL                   time.Duration
	StaleWhileRevalidate, StaleIfError time.Duration
	MaxLoads                           int // 0 for a cache with no loader
}

func (r *Rules) describe(e *Event, clock func(Time) string) string {
	text := fmt.Sprintf("p%d %v", e.Process, e.Kind)
	switch name := r.Caches[e.Cache].Name; e.Kind {
	case Calm:
		return e.Kind.String()
	case Sync, Delivered:
	case Clear:
		text += " " + name
	case InvalidateTag:
		text += fmt.Sprintf(" %s tag %d", name, e.Tag)
	default:
		text += fmt.Sprintf(" %s:%d", name, e.Key)
	}
	text += ": " + e.Outcome.String()
	if e.At != 0 {
		text += fmt.Sprintf(", v%d from %s", e.Version, clock(e.At))
	}
	if e.Part != 0 {
		text += ", part at " + clock(e.Part)
	}
	for i, flag := range []string{"memory", "Redis", "source", "stale"} {
		if e.Flags&(1<<i) != 0 {
			text += ", " + flag
		}
	}
	return text
}
