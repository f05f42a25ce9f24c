//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Serve runs a worker until its director hangs up.
func Serve(from io.ReadCloser, to io.Writer) error {
	server := rpc.NewServer()
	if err := server.Register(new(Worker)); err != nil {
		return err
	}
	hungUp := make(chan struct{})
	go server.ServeConn(pipes{&watchedReader{from, hungUp}, to})
	<-hungUp // ServeConn would wait for calls that are stuck.
	return nil
}

type pipes struct {
	io.ReadCloser
	io.Writer
}

type watchedReader struct {
	io.ReadCloser
	failed chan struct{}
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if err != nil && r.failed != nil {
		close(r.failed)
		r.failed = nil
	}
	return n, err
}

// member is the director's end of a worker.
type member struct {
	Setup
	client *rpc.Client
	cmd    *exec.Cmd // nil for a worker in this process
}

// spawn starts a worker: by running command, or in this process if there is none.
func spawn(ctx context.Context, command []string, setup Setup) (*member, error) {
	m := &member{Setup: setup}
	if command == nil {
		ours, theirs := net.Pipe()
		go func() { _ = Serve(theirs, theirs) }() // It ends with the pipe, and a failure shows in Open.
		m.client = rpc.NewClient(ours)
	} else {
		m.cmd = exec.Command(command[0], command[1:]...)
		// Ctrl-C is then the director's to handle, and a frozen worker gets SIGHUP if the director dies.
		m.cmd.SysProcAttr, m.cmd.Stderr = &syscall.SysProcAttr{Setpgid: true}, os.Stderr
		to, errIn := m.cmd.StdinPipe()
		from, errOut := m.cmd.StdoutPipe()
		if err := errors.Join(errIn, errOut, m.cmd.Start()); err != nil {
			return nil, err
		}
		m.client = rpc.NewClient(pipes{from, to})
	}
	if err := m.call(ctx, "Open", setup, nil); err != nil {
		m.kill()
		return nil, err
	}
	return m, nil
}

func (m *member) call(ctx context.Context, method string, args, reply any) error {
	var err error
	select {
	case done := <-m.client.Go("Worker."+method, args, reply, nil).Done:
		err = done.Error
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-time.After(3 * patience):
		if err = errors.New("it is stuck"); m.cmd != nil {
			_ = m.cmd.Process.Signal(syscall.SIGQUIT) // It prints its goroutines.
			time.Sleep(time.Second)
		}
	}
	if err != nil {
		return fmt.Errorf("p%d: %s: %w", m.ID, method, err)
	}
	return nil
}

func (m *member) kill() {
	if m.cmd != nil {
		_ = m.cmd.Process.Kill() // These fail only if it has gone already.
		_ = m.cmd.Wait()
	}
	_ = m.client.Close()
}
