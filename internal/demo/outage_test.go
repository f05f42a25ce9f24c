package demo

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/testserver"
)

// checkOutage checks Larder's run.
func checkOutage(t *testing.T, got Result) {
	t.Helper()
	if got.Failed != 0 {
		t.Errorf("%d reads failed: %q", got.Failed, got.Notes)
	}
	if a := got.Aftermath; a.Pending == 0 || a.Audited == 0 || a.Old != 0 || a.Failed != 0 {
		t.Errorf("%+v; want invalidations that were pending, and then no old price", *a)
	}
}

// The server speaks TLS, as a user's may, so the outage is laid over the client's own dialer.
func TestInvalidationsOfTheOutageLandOnARealServer(t *testing.T) {
	server, config := testserver.RedisTLS(t)
	db, err := openDatabase(t.Context(), "", "products", tinyScale.products, tinyScale.pool)
	if err != nil {
		t.Fatal(err)
	}
	defer db.close()
	r := &run{
		scale: tinyScale, script: outageScript(madeUpWorkload(tinyScale)), contender: contender{"Larder", startLarder},
		db: db, redis: &redisServer{options: redis.Options{Addr: server.Addr, TLSConfig: config}}, prefix: "demo",
	}
	got, err := r.play(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	checkOutage(t, got)
}

func TestAuditFindsOldPrices(t *testing.T) {
	ctx := t.Context()
	db, err := openDatabase(ctx, "", "products", 2, 1)
	if err != nil {
		t.Fatal(err)
	}
	defer db.close()
	r := &run{scale: tinyScale, db: db, script: &script{ttl: steadyTTL, capacity: 2}}
	r.fleet = fleet{slots: make([]slot, 3), start: func(ctx context.Context) (instance, error) { return startLRU(ctx, r) }}
	if err := r.fleet.deploy(ctx); err != nil {
		t.Fatal(err)
	}
	r.shop(ctx, request{instance: 1}, time.Now())
	r.changePrice(ctx, request{instance: 0}, time.Now())
	r.outage.end()
	if a := r.aftermath(ctx); a.Audited != 3 || a.Old != 1 || a.Failed != 0 || a.LastOutdated != 0 {
		t.Errorf("got %+v, want 1 old price in 3 reads", *a)
	}
}
