package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/urls"
	"github.com/larder/larder/outbox"
	"github.com/larder/larder/redisstore"
)

// probeTimeout bounds each check of a server, at the start and for a report.
const probeTimeout = 10 * time.Second

type relayCommand struct {
	Postgres string        `required:"" env:"LARDER_POSTGRES" placeholder:"URL" help:"The database that holds the outbox, as in postgres://user@localhost/db."`
	Redis    string        `required:"" env:"LARDER_REDIS" placeholder:"URL" help:"The caches' Redis, with their database number, as in redis://localhost:6379/0."`
	Prefix   string        `default:"larder" help:"The caches' redisstore.Options.Prefix."`
	Report   time.Duration `default:"30s" help:"How often to log the backlog and its age."`
	Outbox   outboxFlags   `embed:""`
}

// Help is the longer text that kong shows for the command.
func (relayCommand) Help() string {
	return `The relay needs PostgreSQL in order to start, and then runs until it is interrupted, through outages of either server. ` +
		`Several may run at once. A URL without a password takes it from PGPASSWORD or ~/.pgpass, or from REDISCLI_AUTH.

Examples:

	larder relay --postgres postgres://app@db/shop --redis redis://cache:6379
	LARDER_POSTGRES=... LARDER_REDIS=... larder relay --prefix shop`
}

func (c relayCommand) Run(ctx context.Context, s streams) error {
	if c.Report <= 0 {
		return fmt.Errorf("--report is %v, and must be positive", c.Report)
	}
	pgConfig, err := urls.Postgres(c.Postgres)
	if err != nil {
		return err
	}
	redisOptions, err := urls.Redis(c.Redis)
	if err != nil {
		return err
	}
	redisOptions.Password = cmp.Or(redisOptions.Password, os.Getenv("REDISCLI_AUTH"))
	redisOptions.ContextTimeoutEnabled = true

	pool, err := pgxpool.NewWithConfig(ctx, pgConfig)
	if err != nil {
		return err
	}
	defer pool.Close()
	client := redis.NewClient(redisOptions)
	defer client.Close()
	log := slog.New(slog.NewTextHandler(s.err, nil))
	database := fmt.Sprintf("%s:%d", pgConfig.ConnConfig.Host, pgConfig.ConnConfig.Port)

	if err := c.logBacklog(ctx, pool, log); err != nil {
		return fmt.Errorf("cannot use PostgreSQL at %s: %w", database, err)
	}
	// Rows wait for a Redis that is down, but waiting does not mend a wrong password.
	probe, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if err := client.Ping(probe).Err(); redis.IsAuthError(err) {
		return fmt.Errorf("cannot use Redis at %s: %w", redisOptions.Addr, err)
	}
	store, err := redisstore.New(client, redisstore.Options{Prefix: c.Prefix, Logger: log})
	if err != nil {
		return err
	}
	defer store.Close() // What it still owes Redis is also still in the outbox.

	log.Info("relay started", "postgres", database, "redis", redisOptions.Addr, "prefix", c.Prefix)
	return c.relay(ctx, pool, store, log)
}

// relay returns nil once ctx ends, since an interrupt is how a relay is meant to stop.
func (c relayCommand) relay(ctx context.Context, pool *pgxpool.Pool, store outbox.Store, log *slog.Logger) error {
	var reporter sync.WaitGroup
	defer reporter.Wait()
	ctx, stop := context.WithCancel(ctx) // stops the reporter
	defer stop()
	reporter.Go(func() {
		for tick := time.Tick(c.Report); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				if err := c.logBacklog(ctx, pool, log); err != nil && ctx.Err() == nil {
					log.Warn("backlog unknown", "error", err)
				}
			}
		}
	})
	err := c.Outbox.outbox().Relay(ctx, pool, store, outbox.RelayOptions{Logger: log})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (c relayCommand) logBacklog(ctx context.Context, pool *pgxpool.Pool, log *slog.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	backlog, err := c.Outbox.outbox().Backlog(ctx, outbox.Pgx(pool))
	if err == nil {
		log.Info("backlog", "rows", backlog.Rows, "oldest", backlog.Oldest.Round(time.Millisecond))
	}
	return err
}
