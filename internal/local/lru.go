package local

// stages is how many queues of equal length an entry passes through under LRU. One that was
// read starts again at the end of its stage, so its last use is known to within one stage.
// More stages are closer to exact LRU, and each costs a Put one more move.
const stages = 8

// shiftStages passes each stage's excess on to the next.
func (p *policy[K, T]) shiftStages() {
	steps := 0
	for stage := range segment(stages - 1) {
		for q := &p.queues[stage]; q.len > p.count/stages+1 && steps < maxSteps; steps++ {
			if q.head.hits() > 0 {
				p.move(q.head, 0, 0)
			} else {
				p.move(q.head, stage+1, 0)
			}
		}
	}
}

// leastRecent returns the first entry in the last stages that was not read during its stage.
func (p *policy[K, T]) leastRecent(keep *Entry[K, T]) *Entry[K, T] {
	steps := 0
	for stage := stages - 1; stage >= 0; {
		switch e := p.oldest(segment(stage), keep); {
		case e == nil:
			stage--
		case e.hits() == 0 || steps == maxSteps:
			return e
		default:
			p.move(e, 0, 0)
			steps++
		}
	}
	return nil
}
