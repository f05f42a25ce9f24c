package outbox

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// listenTimeout is how long the listening connection may be silent before it is tested, and how long the test may take.
const listenTimeout = 10 * time.Second

// listen passes notifications to run until ctx ends.
func (r *relay) listen(ctx context.Context) {
	retry := retrier{log: r.log, task: "listen for commits"}
	for ctx.Err() == nil {
		retry.failed(ctx, r.listenOnce(ctx, retry.succeeded))
	}
}

// listenOnce listens on one connection until that fails.
func (r *relay) listenOnce(ctx context.Context, listening func()) error {
	setup, cancel := context.WithTimeout(ctx, listenTimeout)
	defer cancel()
	pooled, err := r.pool.Acquire(setup)
	if err != nil {
		return err
	}
	conn := pooled.Hijack() // so that it does not count against the pool's size
	defer conn.Close(ctx)
	if _, err := conn.Exec(setup, "LISTEN "+notifyChannel); err != nil {
		return err
	}
	listening()
	r.announce(tableStart) // for what committed while nobody listened
	for {
		if err := r.hear(ctx, conn); err != nil {
			return err
		}
	}
}

// hear passes on one notification. If none comes, it checks that conn is not half open.
func (r *relay) hear(ctx context.Context, conn *pgx.Conn) error {
	wait, cancel := context.WithTimeout(ctx, listenTimeout)
	defer cancel()
	note, err := conn.WaitForNotification(wait)
	if pgconn.Timeout(err) {
		ping, cancel := context.WithTimeout(ctx, listenTimeout)
		defer cancel()
		return conn.Ping(ping)
	}
	if err != nil {
		return err
	}
	from := int64(tableStart)
	if note != nil { // nil if the pool has an OnNotification of its own
		if id, err := strconv.ParseInt(note.Payload, 10, 64); err == nil {
			from = id
		}
	}
	r.announce(from)
	return nil
}

// announce tells run that there may be rows from id on. It never blocks.
func (r *relay) announce(id int64) {
	select {
	case earlier := <-r.wake:
		id = min(id, earlier)
	default:
	}
	r.wake <- id
}
