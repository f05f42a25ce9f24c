package lardertest

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"

	"github.com/alicebob/miniredis/v2"
	resp "github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/netfault"
)

// address is never dialled. It is not a name, which go-redis would look up.
const address = "127.0.0.1:0"

// server is a miniredis that listens on no port.
//
// Its keys do not age, since that costs a pass over all of them for each command. Entries and
// leases expire all the same: each holds its own deadline, and a key's TTL only frees memory.
type server struct {
	redis *miniredis.Miniredis

	mu     sync.Mutex // guards closed, and keeps a late dial from racing with close
	closed bool
}

func newServer() (*server, error) {
	m := miniredis.NewMiniRedis()
	first, err := m.Dial() // the only way to start it without a listener
	if err != nil {
		return nil, fmt.Errorf("start miniredis: %w", err)
	}
	m.Server().SetPreHook(answerInfo)
	return &server{redis: m}, first.Close()
}

// answerInfo adds INFO replication, or every store would warn that it cannot notice a failover.
func answerInfo(peer *resp.Peer, command string, args ...string) bool {
	if command != "INFO" || len(args) != 1 || !strings.EqualFold(args[0], "replication") {
		return false
	}
	peer.WriteBulk("# Replication\r\nrole:master\r\nmaster_replid:" + strings.Repeat("0", 40) + "\r\n")
	return true
}

// clientOptions connects a client to the server through network.
func (s *server) clientOptions(network *netfault.Network) *redis.Options {
	return &redis.Options{
		Addr:        address,
		Dialer:      func(context.Context, string, string) (net.Conn, error) { return s.dial(network), nil },
		ReadTimeout: patience,
		MaxRetries:  -1, // A cut then shows at once.
	}
}

// dial hangs up where it would refuse. After enough failed dials go-redis starts
// a goroutine that sleeps between tries, and that would outlive the test.
func (s *server) dial(network *netfault.Network) net.Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	near, far := netfault.Pipe()
	if conn, err := network.Adopt(address, near); err == nil && !s.closed {
		s.redis.Server().ServeConn(far)
		return conn
	}
	near, far = netfault.Pipe()
	_ = far.Close() // A pipe always closes.
	return near
}

func (s *server) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.redis.Server().Close() // first, because a script that is still queued needs what Close takes away
	s.redis.Close()
}
