package outbox

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/larder/larder/internal/keys"
)

const (
	// batchTimeout is below the timeouts in beginSQL, so that only a relay that hangs meets those.
	batchTimeout = 8 * time.Second

	// maxPartsSize bounds a row in memory. It leaves room for the lengths of a thousand parts.
	maxPartsSize = 2 * keys.MaxLen
)

// beginSQL starts a batch's transaction.
//   - The timeouts free the rows of a relay that hangs, after or while it reads them.
//   - A commit that a crash undoes only causes a second delivery, so it need not wait for the disk.
//   - The table can grow from nothing to millions of rows between two analyses, so the
//     planner is left no choice but the index.
const beginSQL = `BEGIN ISOLATION LEVEL READ COMMITTED;
	SET LOCAL idle_in_transaction_session_timeout = '10s';
	SET LOCAL tcp_user_timeout = '10s';
	SET LOCAL synchronous_commit = off;
	SET LOCAL enable_seqscan = off;
	SET LOCAL enable_bitmapscan = off;
	SET LOCAL enable_sort = off`

// claimTemplate cuts text just past the longest that is valid.
const claimTemplate = `DELETE FROM %[1]s WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM %[1]s WHERE id >= $1 ORDER BY id LIMIT $2 FOR UPDATE SKIP LOCKED))
	RETURNING id, left(cache, 201), left(kind, 16),
		CASE WHEN octet_length(array_send(parts)) <= %[2]d THEN parts END`

// claimedRow is a row as the table had it, which may be anything that the columns allow.
type claimedRow struct {
	id          int64
	cache, kind string
	parts       [][]byte // nil if over maxPartsSize; a NULL part is nil
}

// deliver moves up to limit rows, with ids of at least from, to Redis. It returns them in order.
func (r *relay) deliver(ctx context.Context, from int64, limit int) (batch []claimedRow, err error) {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	err = pgx.BeginTxFunc(ctx, r.pool, pgx.TxOptions{BeginQuery: beginSQL}, func(tx pgx.Tx) error {
		rows, err := tx.Query(ctx, r.claimSQL, from, limit)
		if err != nil {
			return err
		}
		var row claimedRow
		_, err = pgx.ForEachRow(rows, []any{&row.id, &row.cache, &row.kind, &row.parts}, func() error {
			batch, row = append(batch, row), claimedRow{}
			return nil
		})
		if err != nil {
			return err
		}
		slices.SortFunc(batch, func(a, b claimedRow) int { return cmp.Compare(a.id, b.id) })
		for _, call := range r.plan(batch) {
			if err := call.send(ctx, r.store); err != nil {
				return fmt.Errorf("send to Redis: %w", err)
			}
		}
		return nil
	})
	return batch, explainMissing(err)
}

// storeCall delivers consecutive rows of one cache and kind.
type storeCall struct {
	cache, kind string
	keys        []any
	tags        []string
}

func (c storeCall) send(ctx context.Context, store Store) error {
	switch c.kind {
	case kindKey:
		return store.Invalidate(ctx, c.cache, c.keys...)
	case kindTag:
		return store.InvalidateTags(ctx, c.cache, c.tags...)
	default:
		return store.Clear(ctx, c.cache)
	}
}

// plan turns a batch into calls that a store has no reason to refuse, so that any error means "try again".
func (r *relay) plan(batch []claimedRow) []storeCall {
	var calls []storeCall
	faults := 0
	for _, row := range batch {
		kind, parts, fault := row.interpret()
		if fault != "" {
			if faults++; faults == 1 {
				r.log.Warn("larder: malformed outbox row: "+fault, "id", row.id, "cache", row.cache, "kind", row.kind)
			}
		}
		if kind == "" {
			continue
		}
		if n := len(calls); n == 0 || calls[n-1].cache != row.cache || calls[n-1].kind != kind {
			calls = append(calls, storeCall{cache: row.cache, kind: kind})
		}
		switch call := &calls[len(calls)-1]; kind {
		case kindKey:
			call.keys = append(call.keys, parts)
		case kindTag:
			call.tags = append(call.tags, parts[0])
		}
	}
	if faults > 1 {
		r.log.Warn("larder: more malformed outbox rows in the same batch", "rows", faults-1)
	}
	return calls
}

// interpret returns what to send for the row; kind is empty for nothing. If that is not
// what the row says, fault tells why.
func (row claimedRow) interpret() (kind string, parts []string, fault string) {
	size, hasNull := 0, false
	parts = make([]string, len(row.parts))
	for i, part := range row.parts {
		parts[i] = string(part)
		size += len(part)
		hasNull = hasNull || part == nil
	}
	tooLong := row.parts == nil || size > keys.MaxLen

	switch {
	case keys.CheckName(row.cache) != nil:
		return "", nil, "no cache can have this name, so it is dropped"
	case row.kind == kindClear:
		return kindClear, nil, ""
	case row.kind == kindKey && tooLong:
		// Clearing would let anyone who can store a long text empty the cache.
		return "", nil, "no cache can hold so long a key, so it is dropped"
	case !hasNull && !tooLong && (row.kind == kindKey && len(parts) > 0 || row.kind == kindTag && len(parts) == 1):
		return row.kind, parts, ""
	default:
		return kindClear, nil, "it is neither a key nor a tag, so the whole cache is cleared"
	}
}
