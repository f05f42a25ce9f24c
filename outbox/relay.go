package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/deferred"
	"github.com/larder/larder/internal/throttle"
)

// Store is where a relay delivers. *redisstore.Store is one. A nil error means that Redis has the invalidation.
type Store interface {
	Invalidate(ctx context.Context, cache string, keys ...any) error
	InvalidateTags(ctx context.Context, cache string, tags ...string) error
	Clear(ctx context.Context, cache string) error
}

// RelayOptions configures [Outbox.Relay]. Zero values are the defaults.
type RelayOptions struct {
	// PollInterval is how often the relay looks for rows that no notification announced,
	// such as those of a relay that died. The default is one second.
	PollInterval time.Duration
	// Logger hears of outages and of malformed rows. The default is [slog.Default].
	Logger *slog.Logger
}

const (
	maxBatch = 2000

	minRetryDelay = 25 * time.Millisecond
	maxRetryDelay = time.Second

	// tableStart is at or below every id.
	tableStart = math.MinInt64
)

// Relay delivers committed rows to store, each at least once, until ctx ends. Then it returns nil.
// It returns an error only for bad arguments: while PostgreSQL or Redis is away, the rows
// wait, and it logs the cause and tries again.
//
// Any number of relays may share a table. Each locks a batch of rows, and their deletion
// commits only after Redis has acknowledged them. The rows of a relay that is killed are free at once,
// and those of one that hangs, after 10 seconds. Rows keep their order within a batch only.
//
// A row that was inserted by hand and makes no sense, such as one with an unknown kind or a NULL part,
// clears its cache. One that no entry can match, because its key is too long or its cache's name is
// not valid, is dropped. Both are logged.
//
// The relay borrows one of pool's connections for each batch, and takes one out of it for LISTEN.
// Behind a proxy that pools by transaction, LISTEN hears nothing and delivery waits for the poll,
// so connect the relay directly. A service that uses database/sql gives it a pool of its own:
//
//	pool, err := pgxpool.New(ctx, dsn) // the string that sql.Open was given
//	if err != nil {
//		return err
//	}
//	defer pool.Close()
//	return outbox.Outbox{}.Relay(ctx, pool, store, outbox.RelayOptions{})
func (o Outbox) Relay(ctx context.Context, pool *pgxpool.Pool, store Store, opts RelayOptions) error {
	if err := o.check(); err != nil {
		return err
	}
	if pool == nil || store == nil {
		return errors.New("outbox: a relay needs a pool and a store")
	}
	if opts.PollInterval < 0 {
		return fmt.Errorf("outbox: PollInterval is %v, and must not be negative", opts.PollInterval)
	}
	r := &relay{
		pool:     pool,
		store:    store,
		log:      throttle.New(opts.Logger, "outbox", o.ident()),
		claimSQL: fmt.Sprintf(claimTemplate, o.ident(), maxPartsSize),
		wake:     make(chan int64, 1),
	}
	ctx = deferred.Without(ctx) // A row is deleted when the store returns nil, so that must mean delivered.
	var listener sync.WaitGroup
	listener.Go(func() { r.listen(ctx) }) // ends with ctx
	r.run(ctx, cmp.Or(opts.PollInterval, time.Second))
	listener.Wait()
	return nil
}

type relay struct {
	pool     *pgxpool.Pool
	store    Store
	log      *throttle.Logger
	claimSQL string
	// wake holds the lowest id announced since run last looked. Only the listener sends.
	wake chan int64
}

// run delivers batches until ctx ends.
//
// Ids are taken at insert, so a late commit reveals rows below some already delivered, and no id
// is ever behind the relay for good. But a search from the table's start steps over every deleted
// row that is not yet vacuumed. So a search starts where the last full batch ended or a notification
// points, and once in each poll interval at the start.
func (r *relay) run(ctx context.Context, pollInterval time.Duration) {
	const idle = math.MaxInt64
	poll := time.NewTimer(pollInterval)
	defer poll.Stop()
	retry := retrier{log: r.log, task: "deliver invalidations"}
	from, limit := int64(idle), maxBatch
	pollDue, polled := true, false

	for ctx.Err() == nil {
		if from == idle && !pollDue {
			select {
			case from = <-r.wake:
			case <-poll.C:
				pollDue = true
			case <-ctx.Done():
				return
			}
		}
		select {
		case id := <-r.wake:
			from = min(from, id)
		case <-poll.C:
			pollDue = true
		default:
		}

		// The two kinds of search take turns, so that one from the start that keeps timing out does not stop the other.
		start := from
		if polled = pollDue && (from == idle || !polled); polled {
			start = tableStart
		}
		batch, err := r.deliver(ctx, start, limit)
		if polled {
			pollDue = err != nil
			poll.Reset(pollInterval)
		}
		if err != nil {
			// A smaller batch gets through a Redis that is too slow for a full one, and is a cheaper probe.
			limit = max(limit/8, 1)
			retry.failed(ctx, err)
			continue
		}
		retry.succeeded()
		from = idle
		if len(batch) == limit {
			from = batch[limit-1].id
		}
		limit = min(2*limit, maxBatch)
	}
}

// retrier spaces the attempts at a task, and logs an outage.
type retrier struct {
	log  *throttle.Logger
	task string

	delay time.Duration // zero unless the last attempt failed
}

// failed returns when the next attempt is due, or ctx has ended.
func (r *retrier) failed(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	r.log.Warn("larder: the relay cannot "+r.task+", and keeps trying", "error", err)
	r.delay = clock.Backoff(r.delay, minRetryDelay, maxRetryDelay)
	clock.Sleep(ctx, r.delay)
}

func (r *retrier) succeeded() {
	if r.delay > 0 {
		r.log.Info("larder: the relay can " + r.task + " again")
	}
	r.delay = 0
}
