package outbox

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/larder/larder/internal/keys"
)

// The values of the kind column.
const (
	kindKey   = "key"
	kindTag   = "tag"
	kindClear = "clear"
)

// Invalidate records in tx that keys of the named cache are to be invalidated once tx commits.
// A key is a value of the cache's key type, or a []string of its parts. If any key is
// refused, none is recorded. After an error, roll tx back.
func (o Outbox) Invalidate(ctx context.Context, tx DB, cache string, keys ...any) error {
	return o.record(ctx, tx, cache, kindKey, keys)
}

// InvalidateTags is [Outbox.Invalidate] for the entries that carry any of the tags.
func (o Outbox) InvalidateTags(ctx context.Context, tx DB, cache string, tags ...string) error {
	rows := make([]any, len(tags))
	for i, tag := range tags {
		rows[i] = []string{tag}
	}
	return o.record(ctx, tx, cache, kindTag, rows)
}

// Clear is [Outbox.Invalidate] for every entry of the cache.
func (o Outbox) Clear(ctx context.Context, tx DB, cache string) error {
	return o.record(ctx, tx, cache, kindClear, []any{[]string{}})
}

// record inserts rows in one statement. Drivers disagree about arrays, so the rows
// travel as one string: array literals, with semicolons between them.
func (o Outbox) record(ctx context.Context, tx DB, cache, kind string, rows []any) error {
	if err := o.check(); err != nil {
		return err
	}
	if err := keys.CheckName(cache); err != nil {
		return fmt.Errorf("outbox: cache name %.80q %w", cache, err)
	}
	if len(rows) == 0 {
		return nil
	}
	literals := make([]string, len(rows))
	for i, row := range rows {
		parts, err := keys.Parts(row)
		if err != nil {
			return fmt.Errorf("outbox: cache %q: %s %d of %d: %w", cache, kind, i+1, len(rows), err)
		}
		if len(parts) == 0 && kind == kindKey {
			return fmt.Errorf("outbox: cache %q: key %d of %d has no parts", cache, i+1, len(rows))
		}
		literals[i] = byteaArray(parts)
	}
	err := tx.exec(ctx, `INSERT INTO `+o.ident()+` (cache, kind, parts)
		SELECT $1::text, $2::text, string_to_table($3::text, ';')::bytea[]`,
		cache, kind, strings.Join(literals, ";"))
	if err != nil {
		return fmt.Errorf("outbox: cache %q: record an invalidation: %w", cache, explainMissing(err))
	}
	return nil
}

func byteaArray(parts []string) string {
	elements := make([]string, len(parts))
	for i, part := range parts {
		elements[i] = `\\x` + hex.EncodeToString([]byte(part))
	}
	return "{" + strings.Join(elements, ",") + "}"
}
