package local

const (
	window    segment = iota // new entries, kept for being recent
	probation                // main space: where victims come from
	protected                // main space: read again since admission
)

const (
	initialWindow  = 0.05
	minWindow      = 0.005
	maxWindow      = 0.95
	protectedShare = 0.8
	// windowStep is how many entries' worth one ghost moves the window's bound.
	windowStep = 3
	// maxLightness caps how many such steps a light entry's ghost is worth.
	maxLightness = 4
	// agePeriod is how many reads for each entry the sketch counts between halvings.
	agePeriod = 20
	// ghostShare is the number of entries for each ghost of either kind.
	ghostShare = 8
	// busyRun entries in a row on probation, all read, show that the main space has none to spare.
	busyRun = 8
)

// tinyLFU is the state of W-TinyLFU. A new entry enters the window. On leaving it,
// the entry must be more popular for its weight than the main space's victim to take its place.
//
// Each queue's hand folds an entry's hits into the sketch as it passes, and gives the entry
// another round, which stands in for LRU order.
type tinyLFU struct {
	sketch sketch

	// windowShare is the window's part of the weight. A miss on a key that the window lately
	// lost raises it; a miss on one that the main space lately lost lowers it.
	windowShare              float64
	windowGhosts, mainGhosts ghosts
	// busyAt is the count of window ghosts at the last busy run. Older ghosts don't raise the
	// share: in a loop a little larger than the cache, they would take room that earns hits.
	busyAt uint32
}

func (p *policy[K, T]) mainWeight() int64 {
	return p.queues[probation].weight + p.queues[protected].weight
}

// resize fits the sketch and ghosts to n entries. Those present keep their popularity.
func (p *policy[K, T]) resize(n int) {
	old := p.sketch
	p.sketch = newSketch(n)
	for e := range p.all {
		p.sketch.add(e.hash, old.estimate(e.hash))
	}
	depth := p.sketch.room() / ghostShare
	p.windowGhosts, p.mainGhosts = newGhosts(depth), newGhosts(depth)
	p.busyAt = 0
}

// noteMiss counts the read that brought e in, and adapts the window if its key is a ghost.
func (p *policy[K, T]) noteMiss(e *Entry[K, T]) {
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
func (p *policy[K, T]) step(e *Entry[K, T]) float64 {
	n := float64(p.len())
	lightness := float64(p.weight()) / n / float64(p.weigh(e))
	return windowStep / n * min(lightness, maxLightness)
}

// drainWindow moves the window's excess into the main space, when the cache has room for both.
func (p *policy[K, T]) drainWindow() {
	q := &p.queues[window]
	for i := 0; i < maxSteps && q.len > 1 && p.windowExcess() >= float64(p.weigh(q.head)); i++ {
		p.move(q.head, probation, q.head.hits())
	}
}

func (p *policy[K, T]) windowExcess() float64 {
	return float64(p.queues[window].weight) - p.windowShare*float64(p.weight())
}

// leastPromising returns the window's candidate or the main space's victim, whichever loses.
func (p *policy[K, T]) leastPromising(keep *Entry[K, T]) *Entry[K, T] {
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
		p.move(candidate, probation, candidate.hits())
	}
	if victim != nil {
		p.mainGhosts.add(victim.hash)
	}
	return victim
}

// beats compares reads per unit of weight. A tie keeps the victim, so a scan changes nothing.
func (p *policy[K, T]) beats(candidate, victim *Entry[K, T]) bool {
	return p.popularity(candidate)*p.weigh(victim) > p.popularity(victim)*p.weigh(candidate)
}

func (p *policy[K, T]) popularity(e *Entry[K, T]) int64 {
	return int64(min(p.sketch.estimate(e.hash)+e.hits(), maxCount))
}

// mainVictim promotes the entries on probation that were read, up to the first that was not.
func (p *policy[K, T]) mainVictim(keep *Entry[K, T]) *Entry[K, T] {
	q := &p.queues[probation]
	for i := range maxSteps {
		if float64(p.queues[protected].weight) > protectedShare*float64(p.mainWeight()) {
			if e := p.idle(protected, keep); e != nil {
				p.move(e, probation, e.hits())
			}
		}
		if q.head == nil || q.head.hits() == 0 {
			break
		}
		p.fold(q.head)
		if i == busyRun {
			p.busyAt = p.windowGhosts.count
		}
		p.move(q.head, protected, 0)
	}
	if e := p.oldest(probation, keep); e != nil {
		return e
	}
	return p.idle(protected, keep)
}

// idle advances a queue's hand to an entry that was not read since the hand last passed.
func (p *policy[K, T]) idle(seg segment, keep *Entry[K, T]) *Entry[K, T] {
	q := &p.queues[seg]
	for range min(q.len, maxSteps) {
		if e := q.head; e != keep {
			if e.hits() == 0 {
				return e
			}
			p.fold(e)
		}
		q.advance()
	}
	return p.oldest(seg, keep)
}

// fold moves an entry's hits into the sketch. Callers check that it has some, which mostly spares the call.
func (p *policy[K, T]) fold(e *Entry[K, T]) {
	hits := e.hits()
	if e.segment() == window {
		hits = 1 // A burst of reads just after a miss says little about later ones.
	}
	e.setState(e.segment(), 0)
	p.sketch.add(e.hash, hits)
}
