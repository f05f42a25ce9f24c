package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"
)

// serverDir returns a directory that lasts until the test ends, and the attributes of a process that may write to it.
func serverDir(tb testing.TB, name string) (string, *syscall.SysProcAttr) {
	tb.Helper()
	// Not tb.TempDir, whose parent an unprivileged server may be unable to enter.
	dir, err := os.MkdirTemp("", "larder-"+name+"-")
	endOn(tb, err)
	tb.Cleanup(func() { endOn(tb, os.RemoveAll(dir)) })
	attr, err := unprivileged(dir)
	endOn(tb, err)
	return dir, attr
}

// serve runs cmd until the test ends. It returns the server's log once that satisfies ready, or the server has failed.
func serve(tb testing.TB, cmd *exec.Cmd, ready func(log string) bool) (string, error) {
	log, err := os.Create(filepath.Join(cmd.Dir, "server.log"))
	if err != nil {
		return "", err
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
		return "", err
	}
	tb.Cleanup(func() {
		// Unlike SIGKILL, this lets PostgreSQL end its children and free its shared memory.
		if cmd.Process.Signal(syscall.SIGQUIT) != nil {
			_ = cmd.Process.Kill() // fails only if it has exited already
		}
		<-exited
	})

	read := func() string {
		text, _ := os.ReadFile(log.Name()) // a log that cannot be read is never ready
		return string(text)
	}
	deadline := time.After(time.Minute)
	for {
		select {
		case <-exited:
			return read(), fmt.Errorf("it exited (%v):\n%s", cmd.ProcessState, read())
		case <-deadline:
			return read(), fmt.Errorf("it was not ready after a minute:\n%s", read())
		case <-time.After(10 * time.Millisecond):
			if text := read(); ready(text) {
				return text, nil
			}
		}
	}
}

func endOn(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
