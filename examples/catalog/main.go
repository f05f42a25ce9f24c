// Catalog is a small product service with Larder in front of its database.
// Start as many as you like on one Redis and one SQLite file:
//
//	redis-server &
//	go run ./examples/catalog -addr 127.0.0.1:8081 &
//	go run ./examples/catalog -addr 127.0.0.1:8082 &
//
//	curl 127.0.0.1:8081/products/1    # loaded from the database
//	curl 127.0.0.1:8082/products/1    # found in Redis
//	curl -X PUT -d '{"price_cents": 1250}' 127.0.0.1:8081/products/1/price
//	curl 127.0.0.1:8082/products/1    # the new price
//	curl 127.0.0.1:8082/stats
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
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/redisstore"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "address to serve on")
	redisAddr := flag.String("redis", "127.0.0.1:6379", "Redis address; the password comes from REDIS_PASSWORD")
	dbPath := flag.String("db", "catalog.db", "SQLite file, shared by all the processes")
	flag.Parse()

	if err := run(*addr, *redisAddr, *dbPath); err != nil {
		slog.Error("catalog stopped", "error", err)
		os.Exit(1)
	}
}

// run closes things in reverse order of need: server, cache, store, clients.
func run(addr, redisAddr, dbPath string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	db, err := openDatabase(ctx, dbPath)
	if err != nil {
		return err
	}
	defer db.Close()

	rdb := redis.NewClient(&redis.Options{Addr: redisAddr, Password: os.Getenv("REDIS_PASSWORD")})
	defer rdb.Close()

	// One store for the process. This succeeds while Redis is down, and reads
	// then go to the database.
	store, err := redisstore.New(rdb, redisstore.Options{Prefix: "catalog"})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	products, err := larder.New(larder.Options[int64, Product]{
		Name:  "product",
		Store: store,
		TTL:   5 * time.Minute,
		Load:  db.Product,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, products.Close()) }()

	return serve(ctx, addr, newHandler(db, products))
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
