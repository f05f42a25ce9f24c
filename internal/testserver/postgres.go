package testserver

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// These ports lie above those of the Redis servers and their cluster buses,
// and below the ephemeral range.
const (
	firstPostgresPort = 32000
	postgresPortCount = 768
)

var errPortTaken = errors.New("the port is taken")

// PostgresServer is a PostgreSQL cluster that belongs to one test.
type PostgresServer struct {
	// URL connects to an empty database as a superuser.
	URL string
}

// Postgres starts an empty cluster, which is stopped when the test ends. It takes
// a second or two, so related cases do well to share one, with a schema each.
func Postgres(tb testing.TB) *PostgresServer {
	tb.Helper()
	bin, err := postgresBin()
	if err != nil {
		missing(tb, err)
	}
	// Not tb.TempDir, whose parent an unprivileged server may be unable to enter.
	dir, err := os.MkdirTemp("", "larder-postgres-")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			tb.Error(err)
		}
	})
	attr, err := unprivileged(dir)
	if err != nil {
		tb.Fatal(err)
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), append([]string{"-D", dir}, args...)...)
		cmd.Dir, cmd.SysProcAttr = dir, attr
		return cmd
	}
	initdb := command("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		tb.Fatalf("initdb: %v\n%s", err, out)
	}
	for range 20 {
		port := strconv.Itoa(firstPostgresPort + rand.IntN(postgresPortCount))
		err = servePostgres(tb, command("postgres", "-h", "127.0.0.1", "-p", port,
			"--unix_socket_directories=", "--fsync=off", "--full_page_writes=off", "--max_connections=200"))
		if err == nil {
			return &PostgresServer{URL: "postgres://postgres@127.0.0.1:" + port + "/postgres?sslmode=disable"}
		}
		if !errors.Is(err, errPortTaken) {
			break
		}
	}
	tb.Fatalf("start postgres: %v", err)
	return nil
}

// postgresBin returns the directory of the server's programs. Debian keeps them off PATH.
func postgresBin() (string, error) {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	path, err := exec.LookPath("initdb")
	if err != nil {
		return "", errors.New("PostgreSQL's initdb is neither on PATH nor under /usr/lib/postgresql")
	}
	path, err = filepath.EvalSymlinks(path)
	return filepath.Dir(path), err
}

// servePostgres runs cmd until the test ends, and returns once the server accepts connections.
func servePostgres(tb testing.TB, cmd *exec.Cmd) error {
	log, err := os.Create(filepath.Join(cmd.Dir, "server.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log

	started, exited := make(chan error), make(chan struct{})
	go func() { // ends when the server exits
		runtime.LockOSThread() // the parent-death signal follows the thread
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the log says more than the exit status
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	tb.Cleanup(func() {
		// Unlike SIGKILL, this lets the server end its children and free its shared memory.
		if cmd.Process.Signal(syscall.SIGQUIT) != nil {
			_ = cmd.Process.Kill() // fails only if it has exited already
		}
		<-exited
	})

	deadline := time.After(time.Minute)
	for {
		select {
		case <-exited:
			text, _ := os.ReadFile(log.Name())
			if bytes.Contains(text, []byte("already in use")) {
				return errPortTaken
			}
			return fmt.Errorf("it exited (%v):\n%s", cmd.ProcessState, text)
		case <-deadline:
			return errors.New("it was not ready after a minute")
		case <-time.After(10 * time.Millisecond):
			if text, _ := os.ReadFile(log.Name()); bytes.Contains(text, []byte("ready to accept connections")) {
				return nil
			}
		}
	}
}
