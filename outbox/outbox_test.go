package outbox_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/outbox"
)

func TestRecording(t *testing.T) {
	t.Parallel()
	url := testserver.Postgres(t).URL
	for driver, begin := range map[string]func(*rig) openTx{"pgx": (*rig).beginPgx, "sql": (*rig).beginSQL} {
		for name, test := range map[string]func(*testing.T, *rig, func() openTx){
			"only a commit is delivered": onlyACommitIsDelivered,
			"late commit":                lateCommit,
			"hostile names and keys":     hostileNamesAndKeys,
			"backlog":                    backlogAndAge,
		} {
			t.Run(driver+"/"+name, func(t *testing.T) {
				r := installedRig(t, url)
				test(t, r, func() openTx { return begin(r) })
			})
		}
	}

	t.Run("thirty install at once", func(t *testing.T) {
		r := emptyRig(t, url)
		if err := r.box.Clear(t.Context(), r.db(), "c"); err == nil || !strings.Contains(err.Error(), "Outbox.Install") {
			t.Fatalf("with no table: %v; want the remedy", err)
		}
		var installs errgroup.Group
		for range 30 {
			installs.Go(func() error { return r.box.Install(t.Context(), r.db()) })
		}
		r.ok(installs.Wait())

		writer := r.beginPgx()
		r.ok(r.box.Clear(t.Context(), writer, "c"))
		r.ok(r.box.Install(t.Context(), openRig(t, r.url+"&lock_timeout=1s").db()))
		r.ok(writer.commit())
		r.watch(never)("c clear")
	})
}

func onlyACommitIsDelivered(t *testing.T, r *rig, begin func() openTx) {
	ctx, expect := t.Context(), r.watch(never)
	tx := begin()
	r.ok(r.box.Invalidate(ctx, tx, "a", "rolled back"))
	r.ok(tx.rollback())

	tx = begin()
	r.ok(r.box.Invalidate(ctx, tx, "a", 2, 1))
	r.ok(r.box.Invalidate(ctx, tx, "a", struct {
		Tenant string
		ID     int
	}{"acme", -3}))
	r.ok(r.box.Invalidate(ctx, tx, "b"))
	r.ok(r.box.InvalidateTags(ctx, tx, "a", "x", "y"))
	r.ok(r.box.InvalidateTags(ctx, tx, "b", "x"))
	r.ok(r.box.Clear(ctx, tx, "b"))
	r.ok(r.box.Invalidate(ctx, tx, "a", 4))
	expect()
	r.ok(tx.commit())
	expect(`a keys [["2"] ["1"] ["acme" "-3"]]`, `a tags ["x" "y"]`, `b tags ["x"]`, "b clear", `a keys [["4"]]`)
}

func lateCommit(t *testing.T, r *rig, begin func() openTx) {
	expect := r.watch(never)
	early, late := begin(), begin()
	r.ok(r.box.Invalidate(t.Context(), late, "c", "low id"))
	r.exec("SELECT setval('larder_outbox_id_seq', 100000)")
	r.ok(r.box.Invalidate(t.Context(), early, "c", "high id"))
	r.ok(early.commit())
	expect(`c keys [["high id"]]`)
	r.ok(late.commit())
	expect(`c keys [["low id"]]`)
}

func hostileNamesAndKeys(t *testing.T, r *rig, begin func() openTx) {
	r.exec(`CREATE SCHEMA "S.""$notify$ %s\"`)
	r.box = outbox.Outbox{Schema: `S."$notify$ %s\`, Table: "t'; DROP TABLE x; -- $larder$ $1\né"}
	texts := []string{"", "NULL", `';--"\x00`, "{a,b};{c}", "\x00\xff", "é:🥫", strings.Repeat("k", 4096)}
	var keys []any
	for _, text := range texts {
		keys = append(keys, []string{text, ""})
	}
	tx := begin()
	r.ok(r.box.Install(t.Context(), tx))
	r.ok(tx.commit())

	expect := r.watch(never)
	tx = begin()
	r.ok(r.box.Invalidate(t.Context(), tx, "c", keys...))
	r.ok(r.box.InvalidateTags(t.Context(), tx, "c", texts...))
	r.ok(tx.commit())
	expect(fmt.Sprintf("c keys %q", keys), fmt.Sprintf("c tags %q", texts))
}

func backlogAndAge(t *testing.T, r *rig, begin func() openTx) {
	got, err := r.box.Backlog(t.Context(), begin())
	if err != nil || got != (outbox.Backlog{}) {
		t.Fatalf("empty: %+v, %v", got, err)
	}
	r.fill(3)
	r.exec("UPDATE larder_outbox SET created_at = now() - interval '1 hour' WHERE id = 2")
	got, err = r.box.Backlog(t.Context(), begin())
	if err != nil || got.Rows != 3 || got.Oldest.Truncate(time.Hour) != time.Hour {
		t.Fatalf("got %+v, %v; want 3 rows, the oldest an hour old", got, err)
	}
}

func TestBadArgumentsAreRefusedBeforeAnyStatement(t *testing.T) {
	ctx, box, long := t.Context(), outbox.Outbox{}, strings.Repeat("x", 4097)
	for want, err := range map[string]error{
		`cache name "a:b"`:          box.Clear(ctx, nil, "a:b"),
		"key 2 of 2: key is longer": box.Invalidate(ctx, nil, "c", 1, long),
		"tag 1 of 1":                box.InvalidateTags(ctx, nil, "c", long),
		"float64":                   box.Invalidate(ctx, nil, "c", 1.5),
		"has no parts":              box.Invalidate(ctx, nil, "c", []string{}),
		"at most 63 bytes":          outbox.Outbox{Table: long[:64]}.Install(ctx, nil),
		"no NUL":                    outbox.Outbox{Schema: "a\x00"}.Clear(ctx, nil, "c"),
		"a pool and a store":        box.Relay(ctx, nil, nil, outbox.RelayOptions{}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
