package netfault

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/larder/larder/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type listener struct {
	net.Listener
	t       *testing.T
	network *Network
	addr    string
}

func listen(t *testing.T, n *Network) *listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return &listener{l, t, n, l.Addr().String()}
}

func (l *listener) connect() (client, server net.Conn) {
	client, err := l.network.Dial(l.t.Context(), "tcp", l.addr)
	ok(l.t, err)
	server, err = l.Accept()
	ok(l.t, err)
	l.t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

func send(t *testing.T, from net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(from, text)
	ok(t, err)
}

func arrives(t *testing.T, from, to net.Conn, text string) {
	t.Helper()
	send(t, from, text)
	ok(t, to.SetReadDeadline(time.Now().Add(time.Minute)))
	got := make([]byte, len(text))
	if _, err := io.ReadFull(to, got); err != nil || string(got) != text {
		t.Fatalf("read %q, %v; want %q", got, err, text)
	}
}

func silent(t *testing.T, c net.Conn) {
	t.Helper()
	ok(t, c.SetReadDeadline(time.Now().Add(20*time.Millisecond)))
	if n, err := c.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read %d bytes, %v; want a timeout", n, err)
	}
}

func lost(t *testing.T, from, to net.Conn) {
	t.Helper()
	send(t, from, "lost")
	silent(t, to)
}

func TestOnlyLoopbackIsDialled(t *testing.T) {
	// With its context ended, not even a broken guard would dial.
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, addr := range []string{"192.0.2.1:1", ":1", "nonsense"} {
		if _, err := New().Dial(ctx, "tcp", addr); err == nil || !strings.Contains(err.Error(), "not a loopback") {
			t.Errorf("%q: %v", addr, err)
		}
	}
}

func TestBlackHoleKillsOnlyConnectionsThatLoseBytes(t *testing.T) {
	n := New()
	l := listen(t, n)
	idle, idleServer := l.connect()
	other, otherServer := listen(t, n).connect()
	n.BlackHole(l.addr)
	client, server := l.connect()
	lost(t, client, server)
	lost(t, server, client)
	arrives(t, other, otherServer, "another address")

	n.Heal("")
	arrives(t, idle, idleServer, "request")
	arrives(t, idleServer, idle, "reply")
	lost(t, client, server)
	lost(t, server, client)
	ok(t, server.Close())
	silent(t, client)
}

func TestDropRepliesLetsRequestsArrive(t *testing.T) {
	var n Network
	n.DropReplies("")
	client, server := listen(t, &n).connect()
	lost(t, server, client)
	arrives(t, client, server, "request")
}

func TestDelayKeepsOrderAndDeliversAfterClose(t *testing.T) {
	const delay = 100 * time.Millisecond
	n := New()
	client, server := listen(t, n).connect()
	n.Delay("", delay)
	start := time.Now()
	arrives(t, client, server, "request")
	arrives(t, server, client, "reply")
	if took := time.Since(start); took < delay {
		t.Errorf("the round trip took %v", took)
	}

	// If each write waited its turn, these would outlast the deadline.
	var want bytes.Buffer
	for i := range 5000 {
		if i == 4000 {
			n.Heal("")
		}
		send(t, client, strconv.Itoa(i))
		want.WriteString(strconv.Itoa(i))
	}
	ok(t, client.Close())
	if got, err := io.ReadAll(server); err != nil || !bytes.Equal(got, want.Bytes()) {
		t.Errorf("%d of %d bytes arrived, or out of order: %v", len(got), want.Len(), err)
	}
}

func TestCloseAndCutEndARead(t *testing.T) {
	faults := map[string]func(*Network, string){
		"none": (*Network).Heal, "black hole": (*Network).BlackHole,
		"delay": func(n *Network, addr string) { n.Delay(addr, 10*time.Millisecond) },
	}
	for name, fault := range faults {
		for _, want := range []error{net.ErrClosed, io.EOF} {
			n := New()
			client, server := listen(t, n).connect()
			fault(n, "")
			send(t, client, "request")
			send(t, server, "reply")
			ended := make(chan error)
			go func() {
				var err error
				for err == nil {
					_, err = client.Read(make([]byte, 1))
				}
				ended <- err
			}()
			time.Sleep(20 * time.Millisecond) // either order must work, but a blocked read is the harder one
			if errors.Is(want, io.EOF) {
				n.Cut("")
			} else {
				ok(t, client.Close())
			}
			if err := <-ended; !errors.Is(err, want) {
				t.Errorf("%s: the read ended with %v, want %v", name, err, want)
			}
			if _, err := io.WriteString(client, "more"); err == nil {
				t.Errorf("%s: a write succeeded after %v", name, want)
			}
		}
	}
}

func TestRefuse(t *testing.T) {
	n := New()
	l := listen(t, n)
	client, _ := l.connect()
	n.Refuse(l.addr)
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("read: %v", err)
	}
	if _, err := n.Dial(t.Context(), "tcp", l.addr); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dial: %v", err)
	}
	n.Heal(l.addr)
	client, server := l.connect()
	arrives(t, client, server, "request")
}

func TestGoRedisUnderFaults(t *testing.T) {
	ctx, n := t.Context(), New()
	client := redis.NewClient(&redis.Options{Addr: testserver.Redis(t).Addr, Dialer: n.Dial, MaxRetries: -1})
	defer client.Close()
	ok(t, client.Ping(ctx).Err())
	n.Cut("")
	n.Delay("", time.Millisecond)
	for range 3 { // The pool must see that its connection was cut, and then reuse a delayed one.
		ok(t, client.Ping(ctx).Err())
	}
	n.Heal("")

	sub := client.Subscribe(ctx, "news")
	defer sub.Close()
	_, err := sub.Receive(ctx)
	ok(t, err)
	n.Deafen("")
	if heard, err := client.Publish(ctx, "news", "subscribe").Result(); heard != 1 {
		t.Fatalf("PUBLISH = %d, %v", heard, err)
	}
	if got, err := sub.ReceiveTimeout(ctx, 50*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the deaf subscriber got %v, %v", got, err)
	}
}
