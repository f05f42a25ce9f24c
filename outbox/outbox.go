// Package outbox makes an invalidation part of a PostgreSQL transaction.
//
// A process that commits a write and then calls Invalidate can die between the two, and
// the old value stays cached. Here the invalidation is a row, inserted by the transaction
// that makes the write. A rollback removes it, and a commit keeps it until Redis has it.
//
// There are three steps:
//   - [Outbox.Install], or a migration that holds [Outbox.SchemaSQL], creates the table.
//   - Writers call [Outbox.Invalidate], [Outbox.InvalidateTags] or [Outbox.Clear] in their
//     transactions, or a trigger inserts the rows for them.
//   - [Outbox.Relay], in any number of processes, moves committed rows to Redis.
//
// Delivery follows the commit by a few milliseconds. A writer that must read its own write
// at once also calls its cache's Invalidate after the commit.
//
// The package needs PostgreSQL 14 or later.
package outbox

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
)

// Outbox names the table that holds invalidations until they are delivered.
// The zero value is larder_outbox, on the search path.
type Outbox struct {
	// Schema and Table are taken as they are: case counts, and quotes are not needed.
	Schema, Table string
}

// maxIdentLen is the length at which PostgreSQL silently cuts a name.
const maxIdentLen = 63

// check reports a name that PostgreSQL would refuse or change.
func (o Outbox) check() error {
	for _, name := range []string{o.Schema, o.Table} {
		if len(name) > maxIdentLen || strings.ContainsRune(name, 0) || !utf8.ValidString(name) {
			return fmt.Errorf("outbox: name %.80q must be at most %d bytes of UTF-8, with no NUL", name, maxIdentLen)
		}
	}
	return nil
}

// ident returns the table's quoted, qualified name.
func (o Outbox) ident() string { return o.inSchema(cmp.Or(o.Table, "larder_outbox")) }

// inSchema returns the quoted name of an object in the table's schema.
func (o Outbox) inSchema(name string) string {
	if o.Schema == "" {
		return pgx.Identifier{name}.Sanitize()
	}
	return pgx.Identifier{o.Schema, name}.Sanitize()
}

// Backlog describes the committed rows that have not been delivered.
type Backlog struct {
	Rows int64
	// Oldest is the time since the oldest of them was inserted, or zero if there are none.
	// It is the figure to alert on: caches may be this far behind.
	Oldest time.Duration
}

// Backlog measures the backlog, by the database's clock. It reads the whole table.
func (o Outbox) Backlog(ctx context.Context, db DB) (Backlog, error) {
	if err := o.check(); err != nil {
		return Backlog{}, err
	}
	var rows, micros int64
	err := db.queryRow(ctx, `SELECT count(*),
		greatest(0, extract(epoch FROM clock_timestamp() - min(created_at)) * 1e6)::bigint
		FROM `+o.ident()).Scan(&rows, &micros)
	if err != nil {
		return Backlog{}, fmt.Errorf("outbox: measure the backlog: %w", explainMissing(err))
	}
	return Backlog{Rows: rows, Oldest: time.Duration(micros) * time.Microsecond}, nil
}
