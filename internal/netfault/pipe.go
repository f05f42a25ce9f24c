package netfault

import (
	"net"
	"sync/atomic"
	"time"
)

// Pipe is [net.Pipe] with writes that never wait for the reader. Without that, a client that
// sends a long pipeline and a server that answers its first command would wait for each other.
// Closing an end loses what it has written and the other has not yet read.
func Pipe() (net.Conn, net.Conn) {
	a, b := net.Pipe()
	return &pipeEnd{Conn: a, out: line{to: a}}, &pipeEnd{Conn: b, out: line{to: b}}
}

type pipeEnd struct {
	net.Conn
	out    line
	closed atomic.Bool
}

func (e *pipeEnd) Write(p []byte) (int, error) {
	if e.closed.Load() {
		return 0, net.ErrClosed
	}
	e.out.send(p, 0)
	return len(p), nil
}

// SetWriteDeadline does nothing, since no write waits.
func (e *pipeEnd) SetWriteDeadline(time.Time) error { return nil }

// SetReadDeadline leaves it to Read to find that the other end has gone, as on a socket.
func (e *pipeEnd) SetReadDeadline(t time.Time) error {
	_ = e.Conn.SetReadDeadline(t)
	return nil
}

func (e *pipeEnd) SetDeadline(t time.Time) error { return e.SetReadDeadline(t) }

func (e *pipeEnd) Close() error {
	e.closed.Store(true)
	return e.Conn.Close()
}
