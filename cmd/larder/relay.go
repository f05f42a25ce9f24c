package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/operator"
	"github.com/larder/larder/internal/urls"
	"github.com/larder/larder/outbox"
	"github.com/larder/larder/redisstore"
)

// probeTimeout bounds each check of PostgreSQL, at the start and for a report.
const probeTimeout = 10 * time.Second

type relayCommand struct {
	Postgres string        `required:"" env:"LARDER_POSTGRES" placeholder:"URL" help:"The database that holds the outbox, as in postgres://user@localhost/db."`
	Flags    redisFlags    `embed:""`
	Report   time.Duration `default:"30s" help:"How often to log the backlog and its age."`
	Outbox   outboxFlags   `embed:""`
}

// Help is the longer text that kong shows for the command.
func (relayCommand) Help() string {
	return `The relay needs PostgreSQL in order to start, and then runs until it is interrupted, through outages of either server. ` +
		`Several may run at once. A URL without a password takes it from PGPASSWORD or ~/.pgpass, or from REDISCLI_AUTH.

Examples:

	larder relay --postgres postgres://app@db/shop --redis redis://cache:6379
	larder relay --postgres postgres://app@db/shop --redis 'redis://sentinel:26379?master_name=main'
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
	target, err := c.Flags.target()
	if err != nil {
		return err
	}

	pool, err := pgxpool.NewWithConfig(ctx, pgConfig)
	if err != nil {
		return err
	}
	defer pool.Close()
	log := slog.New(slog.NewTextHandler(s.err, nil))
	database := fmt.Sprintf("%s:%d", pgConfig.ConnConfig.Host, pgConfig.ConnConfig.Port)

	if err := c.logBacklog(ctx, pool, log); err != nil {
		return fmt.Errorf("cannot use PostgreSQL at %s: %w", database, err)
	}
	conn, err := c.awaitRedis(ctx, target, pool, log)
	if ctx.Err() != nil && conn == nil {
		return nil
	} else if err != nil {
		return err
	}
	defer conn.Close()
	prefix := cmp.Or(c.Flags.Prefix, operator.DefaultPrefix)
	store, err := redisstore.New(conn.Client, redisstore.Options{Prefix: prefix, Logger: log})
	if err != nil {
		return err
	}
	defer store.Close() // What it still owes Redis is also still in the outbox.

	log.Info("relay started", "postgres", database, "redis", conn.Where, "prefix", prefix)
	return c.relay(ctx, pool, store, log)
}

// awaitRedis waits for a Redis that is down, as the rows do. Waiting does not mend a wrong password.
func (c relayCommand) awaitRedis(ctx context.Context, target *operator.Target, pool *pgxpool.Pool, log *slog.Logger) (*operator.Conn, error) {
	for reported := (time.Time{}); ; {
		conn, err := target.Connect(ctx)
		if !errors.Is(err, operator.ErrUnreachable) || ctx.Err() != nil {
			return conn, err
		}
		if time.Since(reported) >= c.Report {
			reported = time.Now()
			log.Warn("waiting for Redis", "error", err)
			c.report(ctx, pool, log)
		}
		clock.Sleep(ctx, time.Second)
	}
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
				c.report(ctx, pool, log)
			}
		}
	})
	err := c.Outbox.outbox().Relay(ctx, pool, store, outbox.RelayOptions{Logger: log})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (c relayCommand) report(ctx context.Context, pool *pgxpool.Pool, log *slog.Logger) {
	if err := c.logBacklog(ctx, pool, log); err != nil && ctx.Err() == nil {
		log.Warn("backlog unknown", "error", err)
	}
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
