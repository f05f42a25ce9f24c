package local

// segment names the queue that an entry is in.
type segment uint32

const (
	window    segment = iota // new entries, kept for being recent
	probation                // main space: where victims come from
	protected                // main space: read again since admission
	segments
)

const (
	initialWindow  = 0.05
	minWindow      = 0.005
	maxWindow      = 0.8
	protectedShare = 0.8
	// windowStep is how many entries' worth one ghost moves the window's bound.
	windowStep = 2
	// maxLightness caps how many such steps a light entry's ghost is worth.
	maxLightness = 4
	// agePeriod is how many reads for each entry the sketch counts between halvings.
	agePeriod = 20
	// ghostShare is the number of entries for each ghost of either kind.
	ghostShare = 8
	// busyRun entries in a row on probation, all read, show that the main space has none to spare.
	busyRun = 8
	// maxSteps bounds one move of a hand, so no Put pays for a long spell of hits.
	maxSteps = 64
)

// tinyLFU chooses what to evict, by W-TinyLFU. A new entry enters the window. On leaving it,
// the entry must be more popular for its weight than the main space's victim to take its place.
//
// Readers only count hits in the entry. Each queue's hand folds those into the sketch as it
// passes, and gives the entry another round, which stands in for LRU order.
type tinyLFU[K comparable, T any] struct {
	scale  scale
	queues [segments]queue[K, T]
	sketch sketch

	// windowShare is the window's part of the weight. A miss on a key that the window lately
	// lost raises it; a miss on one that the main space lately lost lowers it.
	windowShare              float64
	windowGhosts, mainGhosts ghosts
	// busyAt is the count of window ghosts at the last busy run. Older ghosts don't raise the
	// share: in a loop a little larger than the cache, they would take room that earns hits.
	busyAt uint32
}

func (p *tinyLFU[K, T]) len() int {
	return p.queues[window].len + p.queues[probation].len + p.queues[protected].len
}

func (p *tinyLFU[K, T]) mainWeight() int64 {
	return p.queues[probation].weight + p.queues[protected].weight
}

func (p *tinyLFU[K, T]) weight() int64 { return p.queues[window].weight + p.mainWeight() }

func (p *tinyLFU[K, T]) weigh(e *Entry[K, T]) int64 { return p.scale.weigh(e.size()) }

// resize fits the sketch and ghosts to n entries. Those present keep their popularity.
func (p *tinyLFU[K, T]) resize(n int) {
	old := p.sketch
	p.sketch = newSketch(n)
	for i := range p.queues {
		for e := range p.queues[i].all {
			p.sketch.add(e.hash, old.estimate(e.hash))
		}
	}
	depth := p.sketch.room() / ghostShare
	p.windowGhosts, p.mainGhosts = newGhosts(depth), newGhosts(depth)
	p.busyAt = 0
}

// adopt takes over an entry from another shard's policy, which is then thrown away.
func (p *tinyLFU[K, T]) adopt(e *Entry[K, T], from *tinyLFU[K, T]) {
	p.queues[e.segment()].push(e, p.weigh(e))
	p.sketch.add(e.hash, from.sketch.estimate(e.hash))
	p.windowShare = from.windowShare
}

func (p *tinyLFU[K, T]) add(e *Entry[K, T]) {
	p.queues[window].push(e, p.weigh(e))
	n := p.len()
	p.sketch.add(e.hash, 1)
	p.sketch.age(agePeriod * n)

	depth := max(n/ghostShare, 1)
	if p.windowGhosts.take(e.hash, min(depth, int(p.windowGhosts.count-p.busyAt))) {
		p.windowShare = min(p.windowShare+p.step(e), maxWindow)
	} else if p.mainGhosts.take(e.hash, depth) {
		p.windowShare = max(p.windowShare-p.step(e), minWindow)
	}
}

// step returns how far a miss on e moves the window's share. A miss on a heavy entry counts
// for less, because avoiding it would have taken more room.
func (p *tinyLFU[K, T]) step(e *Entry[K, T]) float64 {
	n := float64(p.len())
	lightness := float64(p.weight()) / n / float64(p.weigh(e))
	return windowStep / n * min(lightness, maxLightness)
}

func (p *tinyLFU[K, T]) replace(old, e *Entry[K, T]) {
	e.setState(old.segment(), old.hits())
	p.queues[old.segment()].replace(old, e, p.weigh(old), p.weigh(e))
}

// remove leaves the key's popularity in the sketch, for when it comes back.
func (p *tinyLFU[K, T]) remove(e *Entry[K, T]) {
	p.fold(e)
	p.queues[e.segment()].remove(e, p.weigh(e))
}

// settle moves the window's excess into the main space, when the cache has room for both.
func (p *tinyLFU[K, T]) settle() {
	q := &p.queues[window]
	for i := 0; i < maxSteps && q.len > 1 && p.windowExcess() >= float64(p.weigh(q.head)); i++ {
		p.move(q.head, probation)
	}
}

func (p *tinyLFU[K, T]) windowExcess() float64 {
	return float64(p.queues[window].weight) - p.windowShare*float64(p.weight())
}

// victim returns the entry to evict, which is never keep. It is nil if there is no other.
func (p *tinyLFU[K, T]) victim(keep *Entry[K, T]) *Entry[K, T] {
	victim := p.mainVictim(keep)
	var candidate *Entry[K, T]
	if victim == nil || p.windowExcess() > 0 {
		candidate = p.idle(window, keep)
	}
	if candidate != nil {
		if victim == nil || !p.beats(candidate, victim) {
			p.windowGhosts.add(candidate.hash)
			if victim != nil {
				// Or one popular victim would shield all the unpopular ones behind it.
				p.queues[victim.segment()].advance()
			}
			return candidate
		}
		p.move(candidate, probation)
	}
	if victim != nil {
		p.mainGhosts.add(victim.hash)
	}
	return victim
}

// beats compares reads per unit of weight. A tie keeps the victim, so a scan changes nothing.
func (p *tinyLFU[K, T]) beats(candidate, victim *Entry[K, T]) bool {
	return p.popularity(candidate)*p.weigh(victim) > p.popularity(victim)*p.weigh(candidate)
}

func (p *tinyLFU[K, T]) popularity(e *Entry[K, T]) int64 {
	return int64(min(p.sketch.estimate(e.hash)+e.hits(), maxCount))
}

// mainVictim promotes the entries on probation that were read, up to the first that was not.
func (p *tinyLFU[K, T]) mainVictim(keep *Entry[K, T]) *Entry[K, T] {
	q := &p.queues[probation]
	for i := range maxSteps {
		if float64(p.queues[protected].weight) > protectedShare*float64(p.mainWeight()) {
			if e := p.idle(protected, keep); e != nil {
				p.move(e, probation)
			}
		}
		if q.head == nil || !p.fold(q.head) {
			break
		}
		if i == busyRun {
			p.busyAt = p.windowGhosts.count
		}
		p.move(q.head, protected)
	}
	if e := p.oldest(probation, keep); e != nil {
		return e
	}
	return p.idle(protected, keep)
}

// idle advances a queue's hand to an entry that was not read since the hand last passed.
func (p *tinyLFU[K, T]) idle(seg segment, keep *Entry[K, T]) *Entry[K, T] {
	q := &p.queues[seg]
	for range min(q.len, maxSteps) {
		if q.head != keep && !p.fold(q.head) {
			break
		}
		q.advance()
	}
	return p.oldest(seg, keep)
}

func (p *tinyLFU[K, T]) oldest(seg segment, keep *Entry[K, T]) *Entry[K, T] {
	e := p.queues[seg].head
	if e != nil && e == keep {
		e = e.next
	}
	if e == keep {
		return nil
	}
	return e
}

// fold moves an entry's hits into the sketch, and reports whether it had any.
func (p *tinyLFU[K, T]) fold(e *Entry[K, T]) bool {
	hits := e.hits()
	if hits == 0 {
		return false
	}
	e.setState(e.segment(), 0)
	p.sketch.add(e.hash, hits)
	return true
}

func (p *tinyLFU[K, T]) move(e *Entry[K, T], to segment) {
	weight := p.weigh(e)
	p.queues[e.segment()].remove(e, weight)
	p.queues[to].push(e, weight)
	e.setState(to, e.hits())
}
