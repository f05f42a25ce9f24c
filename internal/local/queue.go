package local

// queue is a ring of entries, oldest first. Its head is a CLOCK hand: advancing it sends an
// entry to the back without writing to any entry.
type queue[K comparable, T any] struct {
	head   *Entry[K, T]
	len    int
	weight int64
}

func (q *queue[K, T]) push(e *Entry[K, T], weight int64) {
	if q.head == nil {
		q.head, e.prev, e.next = e, e, e
	} else {
		e.linkBefore(q.head)
	}
	q.len++
	q.weight += weight
}

func (q *queue[K, T]) remove(e *Entry[K, T], weight int64) {
	if e.next == e {
		q.head = nil
	} else {
		if q.head == e {
			q.head = e.next
		}
		e.prev.next, e.next.prev = e.next, e.prev
	}
	e.prev, e.next = nil, nil // A reader that holds on to e must not keep others alive.
	q.len--
	q.weight -= weight
}

// replace gives e the place of old.
func (q *queue[K, T]) replace(old, e *Entry[K, T], oldWeight, weight int64) {
	if old.next == old {
		e.prev, e.next = e, e
	} else {
		e.prev, e.next = old.prev, old.next
		e.prev.next, e.next.prev = e, e
	}
	old.prev, old.next = nil, nil
	// Most often q is left unwritten, so that cores go on sharing its cache line.
	if q.head == old {
		q.head = e
	}
	if weight != oldWeight {
		q.weight += weight - oldWeight
	}
}

func (q *queue[K, T]) advance() { q.head = q.head.next }

// all yields the entries, oldest first. The caller may move each to another queue.
func (q *queue[K, T]) all(yield func(*Entry[K, T]) bool) {
	e := q.head
	for range q.len {
		next := e.next
		if !yield(e) {
			return
		}
		e = next
	}
}

func (e *Entry[K, T]) linkBefore(next *Entry[K, T]) {
	e.prev, e.next = next.prev, next
	e.prev.next, next.prev = e, e
}
