package testserver

import (
	"crypto/tls"
	"errors"
	"io"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/redisproc"
)

// Server is a Redis server that belongs to one test. Call its methods from the
// test's own goroutine: they end the test when they fail.
type Server struct {
	// Addr is the server's host:port.
	Addr string

	tb   testing.TB
	proc *redisproc.Server
	tls  *tls.Config
}

// Redis starts an empty server, which is stopped when the test ends. args are
// further redis-server arguments, such as "--maxmemory", "10mb". The binary is
// the one that LARDER_REDIS_SERVER names, else the redis-server on PATH.
func Redis(tb testing.TB, args ...string) *Server {
	tb.Helper()
	proc, err := redisproc.New(args...)
	own(tb, proc, err)
	return &Server{Addr: proc.Addr, tb: tb, proc: proc}
}

// Cluster starts a Redis Cluster, which is stopped when the test ends. It takes
// two or three seconds, so related cases do well to share one.
func Cluster(tb testing.TB, primaries, replicasEach int, args ...string) *redisproc.Cluster {
	tb.Helper()
	cluster, err := redisproc.NewCluster(primaries, replicasEach, args...)
	own(tb, cluster, err)
	return cluster
}

// Sentinel starts a primary, a replica and a sentinel, which are stopped when the test ends.
func Sentinel(tb testing.TB, args ...string) *redisproc.Sentinel {
	tb.Helper()
	sentinel, err := redisproc.NewSentinel(args...)
	own(tb, sentinel, err)
	return sentinel
}

// own closes servers when the test ends, or ends it now if err says that they did not start.
func own(tb testing.TB, servers io.Closer, err error) {
	tb.Helper()
	if errors.Is(err, redisproc.ErrNotInstalled) {
		missing(tb, err)
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := servers.Close(); err != nil {
			tb.Error(err)
		}
	})
}

// Client returns a new client with default options, closed when the test ends.
func (s *Server) Client() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr, TLSConfig: s.tls})
	s.tb.Cleanup(func() { _ = client.Close() }) // the test may have closed it
	return client
}

// Stop kills the server, which loses its data and its connections.
func (s *Server) Stop() { s.proc.Stop() }

// Start starts a stopped server again on the same port.
func (s *Server) Start() {
	s.tb.Helper()
	s.check(s.proc.Start())
}

// Freeze suspends the server. Its connections stay open and get no replies.
func (s *Server) Freeze() {
	s.tb.Helper()
	s.check(s.proc.Freeze())
}

// Thaw resumes a frozen server.
func (s *Server) Thaw() {
	s.tb.Helper()
	s.check(s.proc.Thaw())
}

func (s *Server) check(err error) {
	s.tb.Helper()
	if errors.Is(err, errors.ErrUnsupported) {
		s.tb.Skip("this system cannot suspend a process")
	}
	if err != nil {
		s.tb.Fatal(err)
	}
}
