// Package store is the contract between a cache and the tier that its fleet shares.
// Keys are encoded text, values are encoded bytes, and times are this process's own.
package store

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/larder/larder/internal/clock"
)

// ErrTooLarge is a ticket's error after Settle refused its value.
var ErrTooLarge = errors.New("value is too large for Redis")

// Spec describes a cache to the store.
type Spec struct {
	Name string
	// Schema separates this build's values from those of builds that encode differently.
	Schema string
	// Tagged is false if entries have no tags, so that any tag invalidation must void them.
	Tagged bool
	// KnownKeys is set if the cache has a filter of keys, which only a link can keep current.
	KnownKeys bool
	// MaxLife is the longest that any entry is kept.
	MaxLife       time.Duration
	MaxValueBytes int
	Listener      Listener
}

// Listener hears what the link does. Its methods must not wait for the store.
type Listener interface {
	// Attached is called first, and once.
	Attached(Shelf, Hearing)
	// Drop reports that the keys were invalidated.
	Drop(keys []string)
	// DropTags reports that the tags were invalidated.
	DropTags(tags []string)
	// DropAll reports that any key may have been invalidated.
	DropAll()
	// Gap reports that some shard's link may have missed messages. Shelf.Cover says which.
	Gap()
	// Holds reports whether there is a copy or a flight of the key.
	Holds(key string) bool
	// Written reports a write to the key's record that was heard at the given time, and what was found there afterwards.
	// With patient set, it leaves a flight that disagrees alone and returns false, to be asked again.
	Written(key string, at clock.Time, found Marks, patient bool) (settled bool)
	// Wake reports that a lease on the key has ended.
	Wake(key string)
	// Heard reports that every invalidation acknowledged before sent has been passed on.
	Heard(sent clock.Time)
}

// Shelf is one cache's part of the store. Methods that take tickets use one round trip,
// give up after the store's own timeout or when ctx ends, and report through each ticket's State.
type Shelf interface {
	// Read leaves Found, Missing or Failed. It also sets Lease, and Outcome if the lease last seen has left one.
	// An Eager ticket may be left Won as well.
	Read(ctx context.Context, tickets []*Ticket)
	// TakesEager reports whether Read can claim a key that it does not find.
	TakesEager() bool
	// Claim asks for the leases after a Read. It leaves Won, Held, Changed or Failed.
	Claim(ctx context.Context, tickets []*Ticket)
	// Watch asks for a Wake when each ticket's Lease ends. It leaves Held, Changed or Failed.
	Watch(ctx context.Context, tickets []*Ticket)
	// Renew keeps Won leases standing until stop is called.
	Renew(tickets []*Ticket) (stop func())
	// Settle ends Won leases. A ticket with an Outcome passes it to the waiters and is left Released.
	// Any other is filled with its Entry, and left Filled, Rejected or Failed.
	Settle(ctx context.Context, tickets []*Ticket)
	// Withdraw gives up a Won lease, and does not wait.
	Withdraw(ticket *Ticket)

	// Invalidate deletes the keys and tells the other processes. After an error that
	// is ErrPending the store keeps trying, and reads of the keys fail with Owed set.
	Invalidate(ctx context.Context, keys []string) error
	InvalidateTags(ctx context.Context, tags []string) error
	Clear(ctx context.Context) error
	// Replace is Invalidate of one key that also wins its lease.
	Replace(ctx context.Context, ticket *Ticket) error

	// ShareHotKeys stores this process's hottest keys, and HotKeys returns up to limit of the fleet's. The hottest come first.
	ShareHotKeys(keys []string) error
	HotKeys(ctx context.Context, limit int) ([]string, error)

	// Link returns what a loader syncs with before it reads the cache. own is the load, if that is its own cache.
	// Without it, all of a store's shelves return the same Link.
	Link(own Load) Link
	// Cover returns, if Hearing is Sharded, Heard's time for one key, and when the last gap in its link ended.
	Cover(key string) (heard, gap clock.Time)
	// Detach frees the cache's name. The listener is not called after it returns.
	Detach()
}

// Hearing says how a store hears of invalidations.
type Hearing struct {
	MaxLag time.Duration
	// Deaf is set if it never does, and Sharded if keys have links of their own.
	Deaf, Sharded bool
}

// Marks identify an entry and a lease, where the store tracks writes. Zero is none.
type Marks struct{ Entry, Lease uint64 }

// UnknownMark stands for an entry whose reply is on its way.
const UnknownMark = 1

// Outdated reports whether there are marks, and none is among those found.
func (m Marks) Outdated(found Marks) bool {
	return m != Marks{} && (m.Entry == 0 || m.Entry != found.Entry) && (m.Lease == 0 || m.Lease != found.Lease)
}

// Load is a running call of a loader. It must be comparable.
type Load interface {
	// Leased returns the tickets whose leases it began with. Only their keys may be read.
	Leased() []*Ticket
}

// Link is the path on which a process hears invalidations.
type Link interface {
	// Sync returns nil once every invalidation acknowledged before the call has reached the listeners.
	Sync(ctx context.Context) error
}

// State is what a ticket's last operation came to.
type State uint8

// The states of a ticket.
const (
	Missing  State = iota // no valid entry
	Found                 // Entry is set
	Held                  // another flight has the lease
	Released              // the lease ended with Outcome
	Changed               // the record is not as it was read: read it again
	Won                   // the ticket has the lease
	Filled                // the entry is stored
	Rejected              // the lease was gone, so the entry is not stored
	Failed                // Err says why
)

// Ticket follows one flight through its dealings with the store.
type Ticket struct {
	Key     string
	State   State
	Err     error
	Entry   Entry
	Outcome Outcome

	// Eager asks the next Read to claim the key too, in case there is no entry.
	Eager bool

	// Lease is the lease that stood when the ticket last looked, its own or another's.
	Lease Lease
	// Corrupt is set when Read found something that is not an entry.
	Corrupt bool
	// Owed is set with Failed when the store was bypassed because the key's invalidation is undelivered.
	Owed bool
	// Refused is set with Failed when the store answered, but with an error, as when it is full.
	Refused bool

	// These are the Marks that the flight relies on. Any goroutine may read them.
	EntryMark, LeaseMark atomic.Uint64

	// Memo is the store's own.
	Memo Memo
}

// Marks may be called from any goroutine.
func (t *Ticket) Marks() Marks { return Marks{t.EntryMark.Load(), t.LeaseMark.Load()} }

// Lease describes the right to fill a key.
type Lease struct {
	// Stamp is unique to one grant, and empty if there is no lease.
	Stamp string
	// ForSet marks the brief lease of a Set, as opposed to a load's.
	ForSet bool
	// Watched is set if its end will be announced, so that Watch is not needed yet.
	Watched bool
}

// Memo is what the store remembers of a ticket between operations.
type Memo struct {
	Name     any           // the string that names the key in the store, boxed once for all its commands
	Header   string        // of the entry that Read saw, valid or not
	Void     string        // the stamp of a lease that Read saw from an earlier era
	Era      string        // the cache's era when the store last answered
	Seq      int64         // the number of its latest tag invalidation then
	EntrySeq int64         // that number in the entry that Read found
	Skew     time.Duration // the store's clock less ours, never overestimated
	Spent    int           // how much of the store's timeout the ticket has used
	Asked    bool          // its key has left for another shard, ahead of its slot
}

// Entry is a value or an absence, with its times.
type Entry struct {
	Data   []byte
	Absent bool
	// Provisional is set if it may come from a lagging replica, so that what is built from it must not outlive it.
	Provisional bool
	Tags        []string
	// Loaded is when the load ended, and Took how long it ran.
	Loaded clock.Time
	Took   time.Duration
	// Expires ends the entry's life, and KeepUntil any stale window after that.
	Expires, KeepUntil clock.Time
}

// Outcome tells waiters why a lease ended with no fill.
type Outcome struct {
	Kind    OutcomeKind
	Message string
}

// OutcomeKind is a kind of Outcome. The values are part of the stored format.
type OutcomeKind string

// The kinds of outcome.
const (
	Withdrawn  OutcomeKind = "withdrawn" // the holder gave up: the next waiter loads
	LoadFailed OutcomeKind = "failed"    // waiters share the error in Message
	NotFound   OutcomeKind = "absent"    // waiters share the absence, which is not cached
	Unshared   OutcomeKind = "unshared"  // the value stays out of the store: waiters load for themselves
)
