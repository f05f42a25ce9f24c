//go:build unix

package chaos

import (
	"bytes"
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/larder/larder/internal/netfault"
)

// tap holds and records an actor's traffic. It knows requests by text that docs/format.md promises is in them.
type tap struct {
	*netfault.Network
	request, reply, messages atomic.Pointer[hold]
	// detour, if set, is where new connections go.
	detour atomic.Pointer[string]

	mu    sync.Mutex // guards the fields below
	sent  [][]byte
	conns []*tappedConn
}

type hold struct {
	*gate
	text string
}

// holdAt sets a hold on the next request with the text, on its reply, or on all of the link's messages.
func (s *scene) holdAt(place *atomic.Pointer[hold], text string) *gate {
	h := &hold{s.newGate(), text}
	place.Store(h)
	return h.gate
}

func (h *hold) matches(request []byte) bool {
	return h != nil && bytes.Contains(request, []byte(h.text))
}

// requests returns the writes that had the text.
func (t *tap) requests(text string) [][]byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.sent), func(request []byte) bool { return !bytes.Contains(request, []byte(text)) })
}

func (t *tap) lastRequest(text string) []byte {
	requests := t.requests(text)
	return requests[len(requests)-1]
}

// moveCommands sends commands to another server from now on, and leaves the link where it is.
func (t *tap) moveCommands(addr string) {
	t.detour.Store(&addr)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.conns {
		if !c.isLink.Load() {
			_ = c.Close()
		}
	}
}

func (t *tap) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if detour := t.detour.Load(); detour != nil {
		addr = *detour
	}
	conn, err := t.Dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	c := &tappedConn{Conn: conn, tap: t}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.conns = append(t.conns, c)
	return c, nil
}

type tappedConn struct {
	net.Conn
	tap    *tap
	isLink atomic.Bool
	asked  atomic.Pointer[[]byte]
}

func (c *tappedConn) Write(p []byte) (int, error) {
	request := bytes.Clone(p)
	if bytes.Contains(bytes.ToLower(request), []byte("\r\nsubscribe\r\n")) {
		c.isLink.Store(true)
	}
	if h := c.tap.request.Load(); h.matches(request) && c.tap.request.CompareAndSwap(h, nil) {
		h.pass()
	}
	c.asked.Store(&request)
	n, err := c.Conn.Write(p)
	c.tap.mu.Lock()
	defer c.tap.mu.Unlock()
	c.tap.sent = append(c.tap.sent, request)
	return n, err
}

func (c *tappedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if h := c.tap.messages.Load(); h != nil && c.isLink.Load() {
		h.pass()
	}
	refused := n == 0 || p[0] == '-' || bytes.Contains(p[:n], []byte("\r\n-"))
	if h, asked := c.tap.reply.Load(), c.asked.Load(); !refused && asked != nil && h.matches(*asked) && c.tap.reply.CompareAndSwap(h, nil) {
		h.pass()
	}
	return n, err
}
