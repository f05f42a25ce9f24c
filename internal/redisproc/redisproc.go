// Package redisproc runs private Redis servers on loopback ports, for the tests
// and the demo: alone, as a cluster, or under a sentinel.
package redisproc

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// BinaryEnv is the environment variable that names the server to run in place
// of the redis-server on PATH.
const BinaryEnv = "LARDER_REDIS_SERVER"

// ErrNotInstalled reports that PATH has no redis-server and BinaryEnv is unset.
var ErrNotInstalled = errors.New("redis-server is not on PATH and " + BinaryEnv + " is not set")

var errNotRunning = errors.New("redis-server is not running")

// Ports come from below the ephemeral range, so that no outgoing connection
// takes the port of a stopped server. A cluster's bus port, 10000 higher, is
// below that range too.
const (
	firstPort = 12000
	portCount = 10000

	bindAttempts = 20
)

// Server is one redis-server with its own directory. It saves nothing unless
// told to.
type Server struct {
	// Addr is the server's host:port. It stays the same across restarts.
	Addr string

	binary   string
	dir      string
	args     []string
	tls      *tls.Config // nil for plain TCP
	sentinel string      // a sentinel's first configuration; empty for a data server

	mu     sync.Mutex // guards the rest
	proc   *process   // nil while stopped
	frozen bool
	client *redis.Client // made by the first command of each run
}

// New starts a server on a free port and waits until it accepts connections.
// args are further redis-server arguments, and override the defaults.
func New(args ...string) (*Server, error) { return create(&Server{args: args}) }

// NewTLS is like New, for a server that speaks only TLS. client is what Do connects with.
func NewTLS(certFile, keyFile string, client *tls.Config, args ...string) (*Server, error) {
	own := []string{"--tls-cert-file", certFile, "--tls-key-file", keyFile, "--tls-auth-clients", "no"}
	return create(&Server{args: append(own, args...), tls: client})
}

func create(s *Server) (*Server, error) {
	binary, err := findBinary()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "larder-redis-")
	if err != nil {
		return nil, fmt.Errorf("make a directory for redis-server: %w", err)
	}
	s.binary, s.dir = binary, dir
	if s.sentinel != "" {
		if err := os.WriteFile(s.sentinelFile(), []byte(s.sentinel), 0o600); err != nil {
			return nil, errors.Join(err, os.RemoveAll(dir))
		}
	}
	for range bindAttempts {
		s.Addr = net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+rand.IntN(portCount)))
		if err = s.launch(); !errors.Is(err, errPortTaken) {
			break
		}
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return s, nil
}

func findBinary() (string, error) {
	if name := os.Getenv(BinaryEnv); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("%s: %w", BinaryEnv, err)
		}
		return path, nil
	}
	path, err := exec.LookPath("redis-server")
	if err != nil {
		return "", ErrNotInstalled
	}
	return path, nil
}

func (s *Server) sentinelFile() string { return filepath.Join(s.dir, "sentinel.conf") }

func (s *Server) hostPort() (host, port string) {
	host, port, _ = net.SplitHostPort(s.Addr) // create joined them
	return host, port
}

func (s *Server) launch() (err error) {
	host, port := s.hostPort()
	args := []string{"--port", port, "--save", "", "--appendonly", "no"}
	ready := "Ready to accept connections"
	switch {
	case s.sentinel != "":
		args, ready = []string{s.sentinelFile(), "--sentinel", "--port", port}, "+monitor"
	case s.tls != nil:
		args = append(args, "--port", "0", "--tls-port", port)
	}
	args = append(args, "--bind", host, "--dir", s.dir)
	s.proc, err = startProcess(s.binary, append(args, s.args...), ready)
	return err
}

// Start starts a stopped server again on the same port.
func (s *Server) Start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.proc != nil {
		return errors.New("redis-server is already running")
	}
	err := s.launch()
	for i := 1; i < bindAttempts && errors.Is(err, errPortTaken); i++ {
		time.Sleep(100 * time.Millisecond)
		err = s.launch()
	}
	return err
}

// Stop kills the server, as a crash would, and waits for it to exit. It does
// nothing to a stopped server.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != nil {
		_ = s.client.Close() // its connections are about to die anyway
	}
	if s.proc != nil {
		s.proc.kill()
	}
	s.proc, s.client, s.frozen = nil, nil, false
}

// Running reports whether the server has been started and not stopped. A frozen server is running.
func (s *Server) Running() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.proc != nil
}

// live reports whether the server is running and not frozen.
func (s *Server) live() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.proc != nil && !s.frozen
}

// Freeze suspends the server. Its connections stay open and get no replies.
func (s *Server) Freeze() error { return s.signal(suspend, true) }

// Thaw resumes a frozen server.
func (s *Server) Thaw() error { return s.signal(resume, false) }

func (s *Server) signal(send func(*os.Process) error, frozen bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.proc == nil {
		return errNotRunning
	}
	if err := send(s.proc.cmd.Process); err != nil {
		return err
	}
	s.frozen = frozen
	return nil
}

// Close stops the server and removes its directory.
func (s *Server) Close() error {
	s.Stop()
	return os.RemoveAll(s.dir)
}
