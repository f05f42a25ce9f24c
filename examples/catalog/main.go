// Catalog is a small product service for many tenants, with Larder in front of
// PostgreSQL. Start as many as you like on one Redis and one database:
//
//	redis-server &
//	createdb catalog
//	export DATABASE_URL=postgres:///catalog
//	go run ./examples/catalog -addr 127.0.0.1:8081 &
//	go run ./examples/catalog -addr 127.0.0.1:8082 &
//
//	curl 127.0.0.1:8081/acme/pages/1         # loaded from the database
//	curl 127.0.0.1:8082/acme/pages/1         # found in Redis
//	curl -X PUT -d '{"price_cents": 1250}' 127.0.0.1:8081/acme/products/1/price
//	curl 127.0.0.1:8082/acme/pages/1         # the new price
//	curl 127.0.0.1:8082/globex/products/1    # another tenant's product 1
//	curl 127.0.0.1:8082/stats
//	curl 127.0.0.1:8082/metrics              # for Prometheus
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/larder/larder"
	"github.com/larder/larder/larderprom"
	"github.com/larder/larder/outbox"
	"github.com/larder/larder/redisstore"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "address to serve on")
	redisAddr := flag.String("redis", "127.0.0.1:6379", "Redis address; the password comes from REDIS_PASSWORD")
	redisTimeout := flag.Duration("redis-timeout", 200*time.Millisecond, "how long Redis has to answer before reads go on without it")
	flag.Parse()

	if err := run(*addr, *redisAddr, os.Getenv("DATABASE_URL"), *redisTimeout); err != nil {
		slog.Error("catalog stopped", "error", err)
		os.Exit(1)
	}
}

// run closes things in reverse order of need: server, relay, caches, store, clients.
func run(addr, redisAddr, databaseURL string, redisTimeout time.Duration) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	// With a second @, part of the password would pass for the host, and be logged.
	if databaseURL == "" || strings.Count(databaseURL, "@") > 1 {
		return errors.New("set DATABASE_URL to a PostgreSQL database, such as postgres:///catalog, with any @ in the password as %40")
	}
	pool, err := pgxpool.New(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer pool.Close()
	db := database{pool: pool}
	if err := db.migrate(ctx); err != nil {
		return err
	}

	rdb := redis.NewClient(&redis.Options{Addr: redisAddr, Password: os.Getenv("REDIS_PASSWORD")})
	defer rdb.Close()

	// One store for the process. This succeeds while Redis is down, and reads
	// then go to the database.
	store, err := redisstore.New(rdb, redisstore.Options{Prefix: "catalog", Timeout: redisTimeout})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	prometheus.MustRegister(larderprom.NewCollector(store)) // covers the caches below too

	products, err := larder.New(larder.Options[productKey, Product]{
		Name:  productCache,
		Store: store,
		TTL:   5 * time.Minute,
		Load:  db.product,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, products.Close()) }()

	pages, err := larder.New(larder.Options[pageKey, []Product]{
		Name:  pageCache,
		Store: store,
		TTL:   5 * time.Minute,
		Load:  db.page,
		Tags:  pageTags,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pages.Close()) }()

	prometheus.MustRegister(db.backlogGauge())

	// Every process runs a relay, so any survivor delivers what a dead one committed.
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return db.outbox.Relay(ctx, pool, store, outbox.RelayOptions{}) })
	group.Go(func() error { return serve(ctx, addr, service{db, products, pages}.handler()) })
	return group.Wait()
}

// serve runs until ctx ends, then lets the requests in progress finish.
func serve(ctx context.Context, addr string, handler http.Handler) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Printf("listening on http://%s\n", listener.Addr())

	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }() // Shutdown stops it
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return server.Shutdown(grace)
}
