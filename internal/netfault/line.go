package netfault

import (
	"bytes"
	"io"
	"sync"
	"time"
)

// line delivers bytes in order, each piece at its own time. Its goroutine runs
// only while it has something to deliver.
type line struct {
	to io.WriteCloser

	mu      sync.Mutex // guards the rest
	queue   []piece
	last    time.Time // when the last piece is due
	running bool
	closing bool
}

type piece struct {
	data []byte
	due  time.Time
}

func (l *line) send(data []byte, delay time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	due := time.Now().Add(delay)
	if due.After(l.last) {
		l.last = due
	}
	l.queue = append(l.queue, piece{bytes.Clone(data), due})
	l.run()
}

// close closes the far end after the last piece, and returns when that is due.
func (l *line) close() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closing = true
	l.run()
	return l.last
}

func (l *line) run() {
	if l.running {
		return
	}
	l.running = true
	go func() {
		for p, ok := l.next(); ok; p, ok = l.next() {
			time.Sleep(time.Until(p.due))
			_, _ = l.to.Write(p.data) // the reader finds out that the connection has ended
		}
	}()
}

func (l *line) next() (piece, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) == 0 {
		l.queue, l.running = nil, false
		if l.closing {
			_ = l.to.Close()
		}
		return piece{}, false
	}
	p := l.queue[0]
	l.queue = l.queue[1:]
	return p, true
}
