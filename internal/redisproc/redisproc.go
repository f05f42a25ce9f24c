// Package redisproc runs a private redis-server on a loopback port, for the
// tests and the demo.
package redisproc

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"time"
)

// BinaryEnv is the environment variable that names the server to run in place
// of the redis-server on PATH.
const BinaryEnv = "LARDER_REDIS_SERVER"

// ErrNotInstalled reports that PATH has no redis-server and BinaryEnv is unset.
var ErrNotInstalled = errors.New("redis-server is not on PATH and " + BinaryEnv + " is not set")

// Ports come from below the ephemeral range, so that no outgoing connection
// takes the port of a stopped server. A cluster's bus port, 10000 higher, is
// below that range too.
const (
	firstPort = 12000
	portCount = 10000

	bindAttempts = 20
)

// Server is one redis-server with its own directory. It saves nothing unless
// told to. Its methods must not be called concurrently.
type Server struct {
	// Addr is the server's host:port. It stays the same across restarts.
	Addr string

	binary string
	dir    string
	args   []string
	proc   *process // nil while stopped
}

// New starts a server on a free port and waits until it accepts connections.
// args are further redis-server arguments, and override the defaults.
func New(args ...string) (*Server, error) {
	binary, err := findBinary()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "larder-redis-")
	if err != nil {
		return nil, fmt.Errorf("make a directory for redis-server: %w", err)
	}
	s := &Server{binary: binary, dir: dir, args: args}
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

func (s *Server) launch() error {
	host, port, err := net.SplitHostPort(s.Addr)
	if err != nil {
		return err
	}
	args := []string{"--bind", host, "--port", port, "--dir", s.dir, "--save", "", "--appendonly", "no"}
	s.proc, err = startProcess(s.binary, append(args, s.args...))
	return err
}

// Start starts a stopped server again on the same port.
func (s *Server) Start() error {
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
	if s.proc != nil {
		s.proc.kill()
		s.proc = nil
	}
}

// Freeze suspends the server. Its connections stay open and get no replies.
func (s *Server) Freeze() error { return s.signal(suspend) }

// Thaw resumes a frozen server.
func (s *Server) Thaw() error { return s.signal(resume) }

func (s *Server) signal(send func(*os.Process) error) error {
	if s.proc == nil {
		return errors.New("redis-server is not running")
	}
	return send(s.proc.cmd.Process)
}

// Close stops the server and removes its directory.
func (s *Server) Close() error {
	s.Stop()
	return os.RemoveAll(s.dir)
}
