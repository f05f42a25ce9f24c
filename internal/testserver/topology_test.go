package testserver

import (
	"errors"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/redisproc"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must is for a call whose error would leave nothing to check.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantValue(t *testing.T, server *redisproc.Server, want string) {
	t.Helper()
	if got, err := server.Do("GET", "k"); got != want {
		t.Fatalf("GET = %v, %v; want %q", got, err, want)
	}
}

func TestClusterMovesSlots(t *testing.T) {
	t.Parallel()
	cluster := Cluster(t, 2, 0)
	slot := must(cluster.Slot("k"))
	from := must(cluster.Owner(slot))
	must(from.Do("SET", "k", "v"))
	to := must(cluster.AddPrimary())
	if got := len(must(cluster.Primaries())); got != 3 {
		t.Fatalf("%d primaries, want 3", got)
	}

	move := must(cluster.BeginMove(slot, to))
	wantValue(t, from, "v")
	ok(t, move.Keys())
	if _, err := from.Do("GET", "k"); err == nil || !strings.Contains(err.Error(), "ASK") {
		t.Fatalf("GET of a moved key: %v; want ASK", err)
	}
	ok(t, move.Finish())
	if must(cluster.Owner(slot)) != to {
		t.Fatal("the slot has not moved")
	}
	wantValue(t, to, "v")

	ok(t, cluster.MoveSlots(from, slot, 0, 16383))
	wantValue(t, from, "v")
	if must(cluster.Owner(0)) != from || must(cluster.Owner(16383)) != from {
		t.Fatal("a slot has not moved")
	}
}

func TestClusterPromotes(t *testing.T) {
	t.Parallel()
	cluster := Cluster(t, 3, 1)
	slot := must(cluster.Slot("k"))
	first := must(cluster.Owner(slot))
	second := must(cluster.ReplicaOf(first))
	must(first.Do("SET", "k", "old"))
	ok(t, cluster.Promote(second))
	wantValue(t, second, "old")

	undo := must(redisproc.CutReplication(second, first))
	must(second.Do("SET", "k", "lost"))
	second.Stop()
	ok(t, cluster.Promote(first))
	wantValue(t, first, "old")

	ok(t, undo())
	ok(t, second.Start())
	ok(t, cluster.Settle())
	if must(cluster.Owner(slot)) != first || must(cluster.ReplicaOf(first)) != second {
		t.Fatal("the restarted primary is not a replica")
	}
}

func TestSentinelFailsOver(t *testing.T) {
	t.Parallel()
	sentinel := Sentinel(t)
	first, second := must(sentinel.Primary()), must(sentinel.Replica())
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: sentinel.Name, SentinelAddrs: sentinel.Addrs()})
	defer client.Close()
	ok(t, client.Set(t.Context(), "k", "old", 0).Err())

	undo := must(redisproc.CutReplication(first, second))
	must(first.Do("SET", "k", "lost"))
	ok(t, sentinel.Failover())
	if must(sentinel.Primary()) != second {
		t.Fatal("the sentinel names the old primary")
	}
	wantValue(t, second, "old")
	ok(t, undo())
	ok(t, sentinel.Settle())
	wantValue(t, first, "old")

	second.Stop()
	ok(t, sentinel.Failover())
	must(first.Do("SET", "k", "new"))
	ok(t, second.Start())
	ok(t, sentinel.Settle())
	wantValue(t, second, "new")
}

func TestTLS(t *testing.T) {
	server, config := RedisTLS(t)
	ok(t, server.Client().Set(t.Context(), "k", "v", 0).Err())
	client := redis.NewClient(&redis.Options{Addr: server.Addr, TLSConfig: config})
	defer client.Close()
	if got, err := client.Get(t.Context(), "k").Result(); got != "v" {
		t.Fatalf("GET = %q, %v", got, err)
	}
	plain := redis.NewClient(&redis.Options{Addr: server.Addr, MaxRetries: -1})
	defer plain.Close()
	if err := plain.Get(t.Context(), "none").Err(); errors.Is(err, redis.Nil) {
		t.Fatal("the server answers without TLS")
	}
}
