package netfault

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// drainTimeout is how long a closed connection waits for a server that does not
// take its delayed requests.
const drainTimeout = time.Second

// conn is the client's end of a connection. Each direction uses the socket
// directly, until it meets a fault that needs a line.
type conn struct {
	net.Conn // the socket
	network  *Network
	route    *route

	subscribed, lostRequest, lostReply, wasCut, closed atomic.Bool

	reading sync.Mutex // held by Read, so that only one diverts the replies

	mu                          sync.Mutex // guards the rest
	readDeadline, writeDeadline time.Time
	requests                    *line    // nil until a request is delayed
	replies                     net.Conn // nil until a reply meets a fault; then a pipe, for its deadlines
}

func (c *conn) silenced(f *faults) bool { return f.blackHole || f.deafen && c.subscribed.Load() }

func (c *conn) losesRequests(f *faults) bool {
	return c.silenced(f) || c.lostRequest.Load() || c.lostReply.Load() && !f.dropReplies
}

func (c *conn) losesReplies(f *faults) bool {
	return c.silenced(f) || f.dropReplies || c.lostRequest.Load() || c.lostReply.Load()
}

func (c *conn) Write(p []byte) (int, error) {
	if !c.subscribed.Load() && isSubscribe(p) {
		c.subscribed.Store(true)
	}
	f := c.route.faults.Load()
	lost := c.losesRequests(f)
	c.mu.Lock()
	if !lost && f.delay == 0 && c.requests == nil && !c.wasCut.Load() {
		c.mu.Unlock()
		return c.Conn.Write(p)
	}
	defer c.mu.Unlock()
	switch {
	case c.closed.Load():
		return 0, net.ErrClosed
	case c.wasCut.Load():
		return 0, &net.OpError{Op: "write", Net: "tcp", Err: syscall.EPIPE}
	case !c.writeDeadline.IsZero() && time.Until(c.writeDeadline) <= 0:
		return 0, os.ErrDeadlineExceeded
	case lost:
		c.lostRequest.Store(true)
		return len(p), nil
	case c.requests == nil:
		_ = c.Conn.SetWriteDeadline(time.Time{}) // fails only on a closed socket
		c.requests = &line{to: c.Conn}
	}
	c.requests.send(p, f.delay/2)
	return len(p), nil
}

// isSubscribe reports whether p starts with SUBSCRIBE, PSUBSCRIBE or SSUBSCRIBE.
func isSubscribe(p []byte) bool {
	_, p, _ = bytes.Cut(p[:min(len(p), 32)], []byte("\n")) // the number of arguments
	_, p, _ = bytes.Cut(p, []byte("\n"))                   // the length of the name
	name, _, _ := bytes.Cut(p, []byte("\r"))
	const suffix = "subscribe"
	extra := len(name) - len(suffix)
	return (extra == 0 || extra == 1) && bytes.EqualFold(name[extra:], []byte(suffix))
}

func (c *conn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	n, err := c.read(p)
	switch {
	case err == nil:
	case c.closed.Load():
		err = net.ErrClosed
	case c.wasCut.Load():
		err = io.EOF
	}
	return n, err
}

func (c *conn) read(p []byte) (int, error) {
	// Only a holder of c.reading sets c.replies.
	if c.replies == nil {
		n, err := c.Conn.Read(p)
		f := c.route.faults.Load()
		if f.delay == 0 && !c.losesReplies(f) || errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if !c.divertReplies(p[:n], err) {
			return 0, net.ErrClosed
		}
	}
	return c.replies.Read(p)
}

// divertReplies sends the result of a read, and of all later ones, down a line.
// It reports false if the connection has ended.
func (c *conn) divertReplies(first []byte, err error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() || c.wasCut.Load() {
		return false
	}
	near, far := net.Pipe()
	c.replies = near
	// These fail only on a closed connection.
	_, _ = near.SetReadDeadline(c.readDeadline), c.Conn.SetReadDeadline(time.Time{})
	replies := &line{to: far}
	relay := func(data []byte, err error) bool {
		f := c.route.faults.Load()
		lost := c.losesReplies(f)
		if lost {
			c.lostReply.Store(true)
		} else if len(data) > 0 {
			replies.send(data, f.delay/2)
		}
		if err != nil && !lost {
			replies.close() // a half-open connection never hears that the server has gone
		}
		return err == nil
	}
	if relay(first, err) {
		go func() { // ends when the socket is closed
			buf := make([]byte, 32<<10)
			for more := true; more; {
				n, err := c.Conn.Read(buf)
				more = relay(buf[:n], err)
			}
		}()
	}
	return true
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return net.ErrClosed
	}
	c.readDeadline = t
	if c.replies != nil {
		return c.deadlineError(c.replies.SetReadDeadline(t))
	}
	return c.deadlineError(c.Conn.SetReadDeadline(t))
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return net.ErrClosed
	}
	c.writeDeadline = t
	if c.requests != nil {
		return nil
	}
	return c.deadlineError(c.Conn.SetWriteDeadline(t))
}

// deadlineError hides that the far end has gone, which only a read or a write may find out.
func (c *conn) deadlineError(err error) error {
	if c.wasCut.Load() || errors.Is(err, io.ErrClosedPipe) {
		return nil
	}
	return err
}

// SyscallConn lets go-redis check an idle connection as it would a plain one. It
// must not see past a fault.
func (c *conn) SyscallConn() (syscall.RawConn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wasCut.Load() {
		return nil, io.EOF
	}
	if socket, ok := c.Conn.(syscall.Conn); ok && c.replies == nil && !c.losesReplies(c.route.faults.Load()) {
		return socket.SyscallConn()
	}
	return quietSocket{}, nil
}

// quietSocket shows neither bytes nor errors.
type quietSocket struct{}

func (quietSocket) Control(func(uintptr)) error    { return nil }
func (quietSocket) Read(func(uintptr) bool) error  { return nil }
func (quietSocket) Write(func(uintptr) bool) error { return nil }

func (c *conn) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wasCut.Store(true)
	_ = c.Conn.Close()
	if c.replies != nil {
		_ = c.replies.Close()
	}
}

func (c *conn) Close() error {
	c.network.forget(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Swap(true) {
		return net.ErrClosed
	}
	if c.wasCut.Load() {
		return nil
	}
	if c.replies != nil {
		_ = c.replies.Close()
	}
	if c.requests == nil {
		return c.Conn.Close()
	}
	// The line closes the socket after the last request. Until then no read may wait on it.
	due := c.requests.close()
	_, _ = c.Conn.SetReadDeadline(time.Now()), c.Conn.SetWriteDeadline(due.Add(drainTimeout))
	return nil
}
