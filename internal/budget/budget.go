// Package budget bounds the loads that run at once.
//
// A loader may read other keys and wait for their loads. If those needed slots of
// their own, parents could hold every slot while their children queued. So a slot
// in use is itself a pool of one, from which the loads that it waits for may borrow.
package budget

import (
	"errors"
	"sync"
)

// ErrFull means that every slot is taken and the queue is at its limit.
var ErrFull = errors.New("every load slot is taken and the queue is full")

// Budget is a number of slots and a bounded, first-come queue for them.
type Budget struct {
	maxQueued int

	mu     sync.Mutex // guards the fields below, and those of the budget's pools and requests
	root   pool
	queued int

	// Background loads get a slot only if nobody else waits, and never more than half of them.
	background                    pool
	inBackground, maxInBackground int

	// Two budgets can deadlock, if the holders of each wait for the other. So a holder that waits for
	// another budget is idle, and its slot may go to a guest: a request that another budget's holder waits for.
	idle   map[*Slot]int // counts the requests waited for
	guests pool
}

// pool holds free slots, or the requests that wait for one.
type pool struct {
	free    int
	waiting []*Request // oldest first; settled requests are skipped
	// parent is where this pool's one slot came from. It is nil at the root.
	parent *pool
	// closed is set once the slot's holder is done: a slot that comes back goes on to parent.
	closed bool
}

// Slot is the right to run one load.
type Slot struct {
	budget     *Budget
	pool       pool
	background bool
}

// Request is a wait for a slot.
type Request struct {
	budget     *Budget
	granted    chan *Slot
	settled    bool
	queued     bool
	background bool
	idlers     []*Slot // of other budgets
}

// New returns a budget of the given size.
func New(slots, maxQueued int) *Budget {
	return &Budget{maxQueued: maxQueued, root: pool{free: slots}, idle: map[*Slot]int{}, maxInBackground: max(1, slots/2)}
}

// TryAcquire returns a free slot, or nil.
func (b *Budget) TryAcquire() *Slot { return b.acquireAbove(0) }

// TrySpare is TryAcquire for a load that may turn out not to be needed. It leaves half of the slots to those that are.
func (b *Budget) TrySpare() *Slot { return b.acquireAbove(b.maxInBackground) }

func (b *Budget) acquireAbove(reserve int) *Slot {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.root.free <= reserve {
		return nil
	}
	b.root.free--
	return b.slotFrom(&b.root)
}

func (b *Budget) slotFrom(p *pool) *Slot {
	return &Slot{budget: b, pool: pool{free: 1, parent: p}}
}

// NewRequest returns a request that waits nowhere yet.
func (b *Budget) NewRequest() *Request {
	return &Request{budget: b, granted: make(chan *Slot, 1)}
}

// BackgroundLimit returns how many slots background loads may hold.
func (b *Budget) BackgroundLimit() int { return b.maxInBackground }

// EnqueueInBackground makes the request wait behind all others. Its callers bound that queue themselves.
func (r *Request) EnqueueInBackground() {
	b := r.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	r.background = true
	r.waitIn(&b.background)
	b.startBackground()
}

// startBackground uses free slots. There are some only if no other request waits.
func (b *Budget) startBackground() {
	for b.root.free > 0 && b.inBackground < b.maxInBackground && b.background.grantNext(&b.root) {
		b.root.free--
	}
}

// Borrow lets the request have s while the holder of s waits for it.
// A slot of another budget guards another source, and is not lent.
func (r *Request) Borrow(s *Slot) {
	b, foreign := r.budget, s.budget != r.budget
	if foreign {
		s.addIdle(1)
	}
	b.mu.Lock()
	settled := r.settled
	switch {
	case settled:
	case foreign:
		r.idlers = append(r.idlers, s)
		r.waitIn(&b.guests)
		b.seatGuests()
	case !s.pool.closed:
		r.waitIn(&s.pool)
	}
	b.mu.Unlock()
	if foreign && settled {
		s.addIdle(-1)
	}
}

func (s *Slot) addIdle(n int) {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.idle[s] += n; b.idle[s] == 0 {
		delete(b.idle, s)
	}
	b.seatGuests()
}

func (b *Budget) seatGuests() {
	for s := range b.idle {
		if s.pool.free > 0 && b.guests.grantNext(&s.pool) {
			s.pool.free--
		}
	}
}

// Enqueue puts the request in the budget's queue, unless it has borrowed a slot already.
// After ErrFull the request is cancelled.
func (r *Request) Enqueue() error {
	b := r.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case r.settled:
	case b.root.free == 0 && b.queued >= b.maxQueued:
		r.settle()
		return ErrFull
	default:
		r.queued = true
		b.queued++
		r.waitIn(&b.root)
	}
	return nil
}

// Granted delivers the slot.
func (r *Request) Granted() <-chan *Slot { return r.granted }

// Cancel ends the wait, and gives back a slot that was granted but not received.
func (r *Request) Cancel() {
	r.budget.mu.Lock()
	r.settle()
	idlers := r.idlers
	r.idlers = nil
	r.budget.mu.Unlock()
	for _, s := range idlers {
		s.addIdle(-1)
	}
	select {
	case s := <-r.granted:
		s.Release()
	default:
	}
}

func (r *Request) waitIn(p *pool) {
	for len(p.waiting) > 0 && p.waiting[0].settled {
		p.pop()
	}
	p.waiting = append(p.waiting, r)
	if p.free > 0 {
		p.free--
		p.give()
	}
}

func (r *Request) settle() {
	if r.queued && !r.settled {
		r.budget.queued--
	}
	r.settled = true
}

// Release gives the slot back. If it is on loan, that happens when the borrower is done.
func (s *Slot) Release() {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.pool.closed, s.pool.waiting = true, nil
	if s.pool.free > 0 {
		s.pool.free--
		s.pool.give()
	}
	if len(s.budget.idle) > 0 {
		s.budget.seatGuests()
	}
	if s.background {
		s.budget.inBackground--
	}
	s.budget.startBackground()
}

// give hands a slot to the oldest request that still waits, or keeps it.
func (p *pool) give() {
	for p.closed {
		p = p.parent
	}
	if !p.grantNext(p) {
		p.free++
	}
}

// grantNext gives a slot of from to the oldest request that waits in p, if there is one.
func (p *pool) grantNext(from *pool) bool {
	for len(p.waiting) > 0 {
		if r := p.pop(); !r.settled {
			r.settle()
			s := r.budget.slotFrom(from)
			if s.background = r.background; s.background {
				r.budget.inBackground++
			}
			r.granted <- s
			return true
		}
	}
	return false
}

func (p *pool) pop() *Request {
	r := p.waiting[0]
	p.waiting[0] = nil
	p.waiting = p.waiting[1:]
	return r
}
