package local

// Policy names a way to choose what to evict.
type Policy uint8

const (
	// TinyLFU weighs popularity, recency and size, and adapts to the workload.
	TinyLFU Policy = iota
	// LRU evicts the entry that was used longest ago.
	LRU
	// LFU evicts the entry that was read least often. Old reads fade.
	LFU
)

// segment names the queue that an entry is in. Each policy gives them its own meaning.
type segment uint32

const (
	// segments is what 4 bits of an entry's state can name.
	segments = 16
	// maxSteps bounds one move of a hand, so no Put pays for a long spell of hits.
	maxSteps = 64
)

// policy orders a shard's entries for eviction. Readers only count hits in the entry. Writers
// act on those when they find the entry at the head of its queue.
//
// It switches on the Policy, because an interface would keep small methods from being inlined.
type policy[K comparable, T any] struct {
	scale scale
	count int
	total int64 // weight
	tinyLFU
	decay  decay
	queues [segments]queue[K, T]
}

// init prepares an empty policy with room for n entries.
func (p *policy[K, T]) init(n int, sc scale) {
	*p = policy[K, T]{scale: sc}
	if sc.policy == TinyLFU {
		p.windowShare = initialWindow
		p.resize(n)
	}
}

func (p *policy[K, T]) len() int { return p.count }

func (p *policy[K, T]) weight() int64 { return p.total }

func (p *policy[K, T]) weigh(e *Entry[K, T]) int64 { return p.scale.weigh(e.size()) }

// add takes in a new entry, whose segment is 0.
func (p *policy[K, T]) add(e *Entry[K, T]) {
	p.push(e, 0)
	switch p.scale.policy {
	case TinyLFU:
		p.noteMiss(e)
	case LRU:
		p.shiftStages()
	case LFU:
		p.decayCounts()
	}
}

// replace gives e the place of old. Only LRU takes the write for a use.
func (p *policy[K, T]) replace(old, e *Entry[K, T]) {
	hits := old.hits()
	if p.scale.policy == LRU {
		hits = 1
	}
	e.setState(old.segment(), hits)
	p.queues[old.segment()].replace(old, e, p.weigh(old), p.weigh(e))
	p.total += p.weigh(e) - p.weigh(old)
}

func (p *policy[K, T]) remove(e *Entry[K, T]) {
	if p.scale.policy == TinyLFU && e.hits() > 0 {
		p.fold(e) // The key's popularity stays in the sketch, for when it comes back.
	}
	weight := p.weigh(e)
	p.queues[e.segment()].remove(e, weight)
	p.count--
	p.total -= weight
}

// victim returns the entry to evict, which is never keep. It is nil if there is no other.
func (p *policy[K, T]) victim(keep *Entry[K, T]) *Entry[K, T] {
	switch p.scale.policy {
	case LRU:
		return p.leastRecent(keep)
	case LFU:
		return p.leastFrequent(keep)
	default:
		return p.leastPromising(keep)
	}
}

// settle follows a Put, once the tier is within its bounds.
func (p *policy[K, T]) settle() {
	if p.scale.policy == TinyLFU {
		p.drainWindow()
	}
}

// fit resizes what has become too small or far too large.
func (p *policy[K, T]) fit() {
	if p.scale.policy == TinyLFU && misfit(p.count, p.sketch.room()) {
		p.resize(p.count)
	}
}

// adopt takes over an entry from another shard's policy, which is then thrown away.
func (p *policy[K, T]) adopt(e *Entry[K, T], from *policy[K, T]) {
	p.push(e, e.segment())
	if p.scale.policy == TinyLFU {
		p.sketch.add(e.hash, from.sketch.estimate(e.hash))
		p.windowShare = from.windowShare
	}
}

// all yields every entry. The caller may hand each to another policy.
func (p *policy[K, T]) all(yield func(*Entry[K, T]) bool) {
	for i := range p.queues {
		for e := range p.queues[i].all {
			if !yield(e) {
				return
			}
		}
	}
}

func (p *policy[K, T]) push(e *Entry[K, T], seg segment) {
	weight := p.weigh(e)
	p.queues[seg].push(e, weight)
	p.count++
	p.total += weight
}

// move sends e to the back of a queue, and leaves it the given hits.
func (p *policy[K, T]) move(e *Entry[K, T], to segment, hits uint32) {
	weight := p.weigh(e)
	p.queues[e.segment()].remove(e, weight)
	p.queues[to].push(e, weight)
	e.setState(to, hits)
}

// oldest returns a queue's first entry other than keep, or nil.
func (p *policy[K, T]) oldest(seg segment, keep *Entry[K, T]) *Entry[K, T] {
	e := p.queues[seg].head
	if e != nil && e == keep {
		e = e.next
	}
	if e == keep {
		return nil
	}
	return e
}
