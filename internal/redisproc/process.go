package redisproc

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"time"
)

const startTimeout = 30 * time.Second

var errPortTaken = errors.New("redis-server's port is taken")

// process is one run of the server.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// startProcess returns once the server's log has the text ready. Dialling
// the port would prove less: whoever won a race for it would answer too.
func startProcess(binary string, args []string, ready string) (*process, error) {
	log := &startLog{sign: []byte(ready), ready: make(chan struct{})}
	p := &process{cmd: exec.Command(binary, args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.SysProcAttr = childAttr()
	p.cmd.WaitDelay = time.Second // a forked saver may keep the log's pipe open

	started := make(chan error)
	go func() { // ends when the server exits
		// Linux sends the parent-death signal when the starting thread ends,
		// so that thread must live as long as the server.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // the log says more than the exit status
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start redis-server: %w", err)
	}

	select {
	case <-log.ready:
		return p, nil
	case <-p.exited:
		if bytes.Contains(log.text, []byte("already in use")) {
			return nil, errPortTaken
		}
		return nil, fmt.Errorf("%s exited while starting (%v):\n%s", binary, p.cmd.ProcessState, log.text)
	case <-time.After(startTimeout):
		p.kill()
		return nil, fmt.Errorf("%s was not ready after %v:\n%s", binary, startTimeout, log.text)
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited already
	<-p.exited
}

// startLog keeps the server's output up to the line that says it is ready.
// text may be read once the process has exited.
type startLog struct {
	sign    []byte
	ready   chan struct{}
	isReady bool
	text    []byte
}

func (l *startLog) Write(p []byte) (int, error) {
	if !l.isReady {
		l.text = append(l.text, p...)
		if l.isReady = bytes.Contains(l.text, l.sign); l.isReady {
			close(l.ready)
		}
	}
	return len(p), nil
}
