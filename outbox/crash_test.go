package outbox_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/outbox"
	"github.com/larder/larder/redisstore"
)

const (
	crashSeed = 1
	// Each transaction writes a row of its own, so that no later one can hide a lost invalidation.
	crashTransactions = 10_000

	crashRoleEnv     = "LARDER_CRASH_ROLE"
	crashPostgresEnv = "LARDER_CRASH_POSTGRES"
	crashRedisEnv    = "LARDER_CRASH_REDIS"
)

func TestCrashesLeaveNoOutdatedEntry(t *testing.T) {
	if role := os.Getenv(crashRoleEnv); role != "" {
		playCrashRole(t, role)
		return
	}
	t.Parallel()
	r, server := installedRig(t, testserver.Postgres(t).URL), testserver.Redis(t)
	r.exec("CREATE SEQUENCE turn; CREATE TABLE item (id int PRIMARY KEY, written bool NOT NULL)")
	r.exec("INSERT INTO item SELECT generate_series(1, $1::int), false", crashTransactions)
	ids := make([]int, crashTransactions)
	for i := range ids {
		ids[i] = i + 1
	}
	stores := []*redisstore.Store{r.redisStore(server), r.redisStore(server)}
	caches := make([]*larder.Cache[int, bool], len(stores))
	for i, store := range stores {
		cache, err := larder.New(larder.Options[int, bool]{
			Name: "item", Store: store, TTL: time.Hour, LoadMany: r.loadItems,
			Tags: func(id int, _ bool) []string { return []string{strconv.Itoa(id)} },
		})
		r.ok(err)
		t.Cleanup(func() { _ = cache.Close() })
		_, err = cache.GetMany(t.Context(), ids)
		r.ok(err)
		caches[i] = cache
	}

	stopReading := r.readAroundWrites(caches)
	kills := r.killAtRandom(server.Addr)
	stopReading()

	want, err := r.loadItems(t.Context(), ids)
	r.ok(err)
	for i, cache := range caches {
		r.ok(stores[i].Sync(t.Context()))
		got, err := cache.GetMany(t.Context(), ids)
		r.ok(err)
		outdated := 0
		for _, id := range ids {
			if got[id] != want[id] {
				outdated++
			}
		}
		if outdated > 0 {
			t.Errorf("cache %d has %d outdated entries", i, outdated)
		}
	}
	commits := r.number("SELECT count(*) FROM item WHERE written")
	t.Logf("%d commits; kills: %v", commits, kills)
	if commits < crashTransactions*8/10 || commits > crashTransactions*95/100 || len(kills) < 2 {
		t.Error("the run lacked commits, rollbacks or kills")
	}
}

func (r *rig) loadItems(ctx context.Context, ids []int) (map[int]bool, error) {
	rows, err := r.pool.Query(ctx, "SELECT id, written FROM item WHERE id = ANY($1)", ids)
	if err != nil {
		return nil, err
	}
	var id int
	var written bool
	items := map[int]bool{}
	_, err = pgx.ForEachRow(rows, []any{&id, &written}, func() error { items[id] = written; return nil })
	return items, err
}

const lastTurn = "SELECT last_value FROM turn"

// readAroundWrites keeps reading the rows that are being written, until stop is called.
func (r *rig) readAroundWrites(caches []*larder.Cache[int, bool]) (stop func()) {
	ctx, cancel := context.WithCancel(r.tb.Context())
	var readers sync.WaitGroup
	for _, cache := range caches {
		readers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				var turn int
				err := r.pool.QueryRow(ctx, lastTurn).Scan(&turn)
				if err == nil {
					var ids []int
					for id := max(turn-30, 1); id <= min(turn+5, crashTransactions); id++ {
						ids = append(ids, id)
					}
					_, err = cache.GetMany(ctx, ids)
				}
				if err != nil && ctx.Err() == nil {
					r.tb.Errorf("read: %v", err)
				}
			}
		})
	}
	stop = func() { cancel(); readers.Wait() }
	r.tb.Cleanup(stop)
	return stop
}

// killAtRandom runs a writer and a relay, killing and replacing one of them every few hundred
// transactions, until all have run and been delivered. It counts the kills by role.
func (r *rig) killAtRandom(redisAddr string) map[string]int {
	start := func(role string) (kill func()) {
		cmd := exec.Command(os.Args[0], "-test.run=^"+r.tb.Name()+"$")
		cmd.Env = append(os.Environ(), crashRoleEnv+"="+role, crashPostgresEnv+"="+r.url, crashRedisEnv+"="+redisAddr)
		cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
		_, err := cmd.StdinPipe() // closes if this process dies
		r.ok(err)
		r.ok(cmd.Start())
		kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
		r.tb.Cleanup(kill)
		return kill
	}
	roles := []string{"writer", "relay"}
	kill := map[string]func(){}
	for _, role := range roles {
		kill[role] = start(role)
	}
	kills, random := map[string]int{}, rand.New(rand.NewPCG(crashSeed, 0))
	for turn := int64(0); turn <= crashTransactions; {
		turn += 1 + random.Int64N(500)
		r.await("the writer", func() bool { return r.number(lastTurn) > min(turn, crashTransactions) })
		role := roles[random.IntN(len(roles))]
		kill[role]()
		kill[role] = start(role)
		kills[role]++
	}
	kill["writer"]()
	r.await("the writer's transactions to end", func() bool {
		return r.number("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'writer'") == 0
	})
	r.awaitDrained()
	return kills
}

// playCrashRole is the whole life of a child process, which ends by being killed.
func playCrashRole(t *testing.T, role string) {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1) // the parent is gone
	}()
	r := openRig(t, os.Getenv(crashPostgresEnv)+"&application_name="+role)
	if role == "relay" {
		store, err := redisstore.New(redis.NewClient(&redis.Options{Addr: os.Getenv(crashRedisEnv)}), redisstore.Options{})
		r.ok(err)
		r.ok(r.box.Relay(t.Context(), r.pool, store, outbox.RelayOptions{}))
		return
	}
	writers, ctx := errgroup.WithContext(t.Context())
	for range 4 {
		writers.Go(func() error {
			for {
				err := pgx.BeginFunc(ctx, r.pool, func(tx pgx.Tx) error { return writeNextItem(ctx, tx) })
				if err != nil && !errors.Is(err, errRollBack) {
					return err
				}
			}
		})
	}
	if err := writers.Wait(); !errors.Is(err, pgx.ErrNoRows) {
		t.Fatal(err)
	}
	<-t.Context().Done()
}

var errRollBack = errors.New("roll back")

// writeNextItem returns pgx.ErrNoRows once every item has had its turn.
func writeNextItem(ctx context.Context, tx pgx.Tx) error {
	var id int
	err := tx.QueryRow(ctx, "UPDATE item SET written = true WHERE id = (SELECT nextval('turn')) RETURNING id").Scan(&id)
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(crashSeed, uint64(id)))
	if random.IntN(5) == 0 {
		err = outbox.Outbox{}.InvalidateTags(ctx, outbox.Pgx(tx), "item", strconv.Itoa(id))
	} else {
		err = outbox.Outbox{}.Invalidate(ctx, outbox.Pgx(tx), "item", id)
	}
	if random.IntN(100) == 0 {
		time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond) // later ids commit first
	}
	if err == nil && random.IntN(10) == 0 {
		return errRollBack
	}
	return err
}
