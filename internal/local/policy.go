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

// policy orders a shard's entries for eviction.
//
// It relies on 8 bits of an entry's state: 4 for hits, and 4 for the segment.
type policy[K comparable, T any] struct{ tinyLFU[K, T] }

// init prepares an empty policy with room for n entries.
func (p *policy[K, T]) init(n int, sc scale) {
	p.tinyLFU = tinyLFU[K, T]{scale: sc, windowShare: initialWindow}
	p.resize(n)
}

// fit resizes what has become too small or far too large.
func (p *policy[K, T]) fit() {
	if n := p.len(); misfit(n, p.sketch.room()) {
		p.resize(n)
	}
}

// adopt takes over an entry from another shard's policy, which is then thrown away.
func (p *policy[K, T]) adopt(e *Entry[K, T], from *policy[K, T]) { p.tinyLFU.adopt(e, &from.tinyLFU) }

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
