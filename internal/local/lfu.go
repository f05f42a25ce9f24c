package local

// decayPeriod is how many times the cache's worth of new entries arrive between halvings.
const decayPeriod = 4

// decay is a sweep that halves every count under LFU, one entry for each new one. An entry's
// segment is its count of hits. Misses drive the sweep, because a cache that does not miss has
// no need to forget.
type decay struct {
	added int     // entries since the last sweep began
	level segment // the queue being swept, or 0 between sweeps
	left  int     // entries still to take from it
}

// decayCounts takes the sweep one step further. It goes upwards, so it halves each entry once.
func (p *policy[K, T]) decayCounts() {
	d := &p.decay
	if d.added++; d.level == 0 {
		if d.added < decayPeriod*p.count {
			return
		}
		*d = decay{level: 1, left: p.queues[1].len}
	}
	for d.left == 0 || p.queues[d.level].head == nil {
		if d.level = (d.level + 1) % segments; d.level == 0 {
			return
		}
		d.left = p.queues[d.level].len
	}
	d.left--
	e := p.queues[d.level].head
	p.move(e, e.frequency()/2, 0)
}

// leastFrequent returns the oldest entry among those of the lowest count.
func (p *policy[K, T]) leastFrequent(keep *Entry[K, T]) *Entry[K, T] {
	steps := 0
	for level := segment(0); level < segments; {
		switch e := p.oldest(level, keep); {
		case e == nil:
			level++
		case e.hits() == 0 || steps == maxSteps:
			return e
		default:
			p.move(e, e.frequency(), 0)
			steps++
		}
	}
	return nil
}

func (e *Entry[K, T]) frequency() segment { return min(e.segment()+segment(e.hits()), segments-1) }
