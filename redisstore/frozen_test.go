//go:build unix

package redisstore

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
)

const (
	frozenBound  = 700 * time.Millisecond
	childAddrEnv = "LARDER_TEST_CHILD_REDIS"
	childModeEnv = "LARDER_TEST_CHILD_BOUND"
)

func TestStoppedProcessDoesNotAnswerFromAnOldCopyOnWaking(t *testing.T) {
	for _, bound := range []string{"TTL", "MaxLag"} {
		t.Run(bound, func(t *testing.T) {
			f := newFleet(t)
			writer := f.start()
			child := exec.CommandContext(t.Context(), os.Args[0])
			child.Env = append(os.Environ(), childAddrEnv+"="+f.server.Addr, childModeEnv+"="+bound)
			requests, err := child.StdinPipe()
			check(t, err)
			stdout, err := child.StdoutPipe()
			check(t, err)
			check(t, child.Start())
			t.Cleanup(func() { _ = child.Wait() })
			answers := bufio.NewScanner(stdout)

			// A request is the source's value from now on, and the answer is what Get returned.
			fmt.Fprintln(requests, "v0")
			for i := range 4 {
				answers.Scan()
				equal(t, "answer", answers.Text(), fmt.Sprint("v", i))

				check(t, child.Process.Signal(syscall.SIGSTOP))
				if bound == "MaxLag" {
					writer.invalidate("k")
				}
				time.Sleep(frozenBound)
				fmt.Fprintln(requests, fmt.Sprint("v", i+1))
				check(t, child.Process.Signal(syscall.SIGCONT))
			}
		})
	}
}

// The test's binary is also its child.
func init() {
	if addr := os.Getenv(childAddrEnv); addr != "" {
		log.Fatal(serveAsChild(addr))
	}
}

func serveAsChild(addr string) error {
	storeOptions, ttl := Options{MaxLag: frozenBound, Logger: quiet}, time.Hour
	if os.Getenv(childModeEnv) == "TTL" {
		storeOptions.MaxLag, ttl = time.Hour, frozenBound
	}
	s, err := New(redis.NewClient(&redis.Options{Addr: addr}), storeOptions)
	if err != nil {
		return err
	}
	c, err := larder.New(options{Name: "c", Store: s, TTL: ttl, Logger: quiet})
	if err != nil {
		return err
	}
	for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
		source := requests.Text()
		load := func(context.Context) (string, error) { return source, nil }
		answer, err := c.GetWith(context.Background(), "k", load)
		if err != nil {
			answer = err.Error()
		}
		for range 200 { // One request's burst of hits must not switch the cached clock on.
			_, _ = c.GetWith(context.Background(), "k", load)
		}
		fmt.Println(answer)
	}
	return io.EOF
}
