package testserver

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func TestRestartKeepsThePortAndLosesTheData(t *testing.T) {
	server := Redis(t)
	if err := server.Client().Set(t.Context(), "k", "v", 0).Err(); err != nil {
		t.Fatal(err)
	}
	server.Stop()
	server.Start()
	if got, err := server.Client().Get(t.Context(), "k").Result(); !errors.Is(err, redis.Nil) {
		t.Fatalf("GET after a restart = %q, %v; want no value", got, err)
	}
}

func TestArgumentsReachTheServer(t *testing.T) {
	config, err := Redis(t, "--maxmemory", "10mb").Client().ConfigGet(t.Context(), "maxmemory").Result()
	if err != nil || config["maxmemory"] != "10485760" {
		t.Fatalf("maxmemory = %v, %v", config, err)
	}
}

func TestFrozenServerAnswersOnlyAfterThaw(t *testing.T) {
	server := Redis(t)
	server.Freeze()
	conn, err := net.Dial("tcp", server.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	if _, err := io.WriteString(conn, "PING\r\n"); err != nil {
		t.Fatal(err)
	}
	reply := make([]byte, len("+PONG"))
	readWithin := func(d time.Duration) error {
		if err := conn.SetReadDeadline(time.Now().Add(d)); err != nil {
			return err
		}
		_, err := io.ReadFull(conn, reply)
		return err
	}
	if err := readWithin(100 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("frozen: read %q, %v; want a timeout", reply, err)
	}
	server.Thaw()
	if err := readWithin(time.Minute); err != nil || string(reply) != "+PONG" {
		t.Fatalf("thawed: read %q, %v", reply, err)
	}
}
