// Package netfault dials loopback connections that can be delayed, black-holed
// and cut, for the tests and the demo.
//
// A fault is set on a server's address, or on all of them with "". It holds for
// open and new connections alike, until Heal. A connection that has lost bytes
// is half-open for ever: writes succeed, and reads wait for their deadline.
package netfault

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}

// Network is a set of connections and their faults. The zero value has none.
type Network struct {
	mu     sync.Mutex // guards these, each route's conns, and changes to its faults
	all    faults     // what a new route starts with
	routes map[string]*route
}

// route is the way to one address.
type route struct {
	faults atomic.Pointer[faults]
	conns  map[*conn]struct{}
}

type faults struct {
	delay                                  time.Duration
	blackHole, dropReplies, deafen, refuse bool
}

// New returns a network with no faults.
func New() *Network { return new(Network) }

// Dial connects over TCP to a loopback address, and refuses any other. It suits
// go-redis's Options.Dialer.
func (n *Network) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	addr = canonical(addr)
	if to, err := netip.ParseAddrPort(addr); err != nil || !to.Addr().IsLoopback() || !strings.HasPrefix(network, "tcp") {
		return nil, fmt.Errorf("netfault: %s %q is not a loopback TCP address", network, addr)
	}
	n.mu.Lock()
	refuse := n.route(addr).faults.Load().refuse
	n.mu.Unlock()
	if refuse {
		return nil, errRefused
	}
	socket, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return n.Adopt(addr, socket)
}

// Adopt puts a connection that the caller has made under the faults of addr. If
// addr is refused, it closes the connection.
func (n *Network) Adopt(addr string, socket net.Conn) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	r := n.route(canonical(addr))
	if r.faults.Load().refuse {
		_ = socket.Close()
		return nil, errRefused
	}
	c := &conn{Conn: socket, network: n, route: r}
	r.conns[c] = struct{}{}
	return c, nil
}

// Delay adds d to each round trip, half in each direction. It keeps the order of
// bytes, and does not limit throughput. A request under way still arrives after
// its connection is closed.
func (n *Network) Delay(addr string, d time.Duration) { n.set(addr, func(f *faults) { f.delay = d }) }

// BlackHole silently loses the bytes of both directions. Dials succeed.
func (n *Network) BlackHole(addr string) { n.set(addr, func(f *faults) { f.blackHole = true }) }

// DropReplies lets requests arrive, and loses what the server sends.
func (n *Network) DropReplies(addr string) { n.set(addr, func(f *faults) { f.dropReplies = true }) }

// Deafen is BlackHole for only the connections that have sent a SUBSCRIBE of any kind.
func (n *Network) Deafen(addr string) { n.set(addr, func(f *faults) { f.deafen = true }) }

// Refuse cuts the open connections and refuses new ones.
func (n *Network) Refuse(addr string) {
	n.set(addr, func(f *faults) { f.refuse = true })
	n.Cut(addr)
}

// Heal ends all the faults of an address.
func (n *Network) Heal(addr string) { n.set(addr, func(f *faults) { *f = faults{} }) }

// Cut closes the open connections, as if the server had.
func (n *Network) Cut(addr string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range n.matching(addr) {
		for c := range r.conns {
			c.cut()
		}
		clear(r.conns)
	}
}

func (n *Network) set(addr string, change func(*faults)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if addr == "" {
		change(&n.all)
	}
	for _, r := range n.matching(addr) {
		f := *r.faults.Load()
		change(&f)
		r.faults.Store(&f)
	}
}

func (n *Network) forget(c *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(c.route.conns, c)
}

func (n *Network) matching(addr string) map[string]*route {
	if addr == "" {
		return n.routes
	}
	return map[string]*route{addr: n.route(canonical(addr))}
}

func (n *Network) route(addr string) *route {
	r := n.routes[addr]
	if r == nil {
		r = &route{conns: map[*conn]struct{}{}}
		r.faults.Store(new(n.all))
		if n.routes == nil {
			n.routes = map[string]*route{}
		}
		n.routes[addr] = r
	}
	return r
}

// canonical spells out localhost, so that no name is ever looked up.
func canonical(addr string) string {
	if port, ok := strings.CutPrefix(addr, "localhost:"); ok {
		return "127.0.0.1:" + port
	}
	return addr
}
