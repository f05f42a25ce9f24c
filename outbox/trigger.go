package outbox

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5"

	"github.com/larder/larder/internal/keys"
)

// triggerScript is one DO block, because the triggers depend on what only the
// catalog knows, such as column types and partitions, and TriggerSQL has no connection.
//
//go:embed trigger.sql
var triggerScript string

// Trigger says which keys of a cache a change to a table's rows invalidates.
// Names are exact and unquoted: a table made by CREATE TABLE Products is "products".
type Trigger struct {
	// Schema holds the table. Default: the search path of the connection that installs.
	Schema string

	// Table is an ordinary table, or the topmost one of a tree of partitions or children.
	Table string

	// Cache is the cache's Options.Name.
	Cache string

	// Key lists the columns that make up the cache's key, in the order of its fields. Each is an integer,
	// text, varchar, char, citext, uuid, boolean or enum, or a domain over one. A row with a NULL in one has no key.
	//
	// Text is recorded as it is stored. If a column ignores case, read the cache with the stored spelling:
	// an entry under "ALICE" does not hear of a change to the row "alice".
	Key []string
}

// InstallTrigger makes every insert, update and delete in a table record its rows' keys, old and new,
// and TRUNCATE record a clear. It needs PostgreSQL 14, the outbox table, and a role that owns the table.
// The triggers run as the table's owner, who is granted INSERT on the outbox if need be, so writers need no rights on it.
//
// It is idempotent, and safe to call from many processes at once. Another cache, or another Key
// for the same cache, adds triggers beside these. DROP FUNCTION ... CASCADE on their function removes them;
// do that when renaming or dropping a key column, or writes to the table fail.
//
// Schema changes fire no trigger: clear the cache after attaching, detaching or dropping a partition
// that has rows. Install again after adding a child table, or before truncating a newer partition by name.
func (o Outbox) InstallTrigger(ctx context.Context, db DB, t Trigger) error {
	script, err := o.TriggerSQL(t)
	if err != nil {
		return err
	}
	if err := db.exec(ctx, script); err != nil {
		return fmt.Errorf("outbox: install the triggers of cache %q: %w", t.Cache, err)
	}
	return nil
}

// TriggerSQL returns the statement that [Outbox.InstallTrigger] runs, for a migration.
// The statement checks the table and its key columns, and changes nothing if they do not suit.
func (o Outbox) TriggerSQL(t Trigger) (string, error) {
	if err := o.check(); err != nil {
		return "", err
	}
	if err := t.check(); err != nil {
		return "", err
	}
	table := pgx.Identifier{t.Table}
	if t.Schema != "" {
		table = pgx.Identifier{t.Schema, t.Table}
	}
	columns := make([]string, len(t.Key))
	for i, column := range t.Key {
		columns[i] = scriptLiteral(column)
	}
	return strings.NewReplacer(
		"{{table}}", scriptLiteral(table.Sanitize()),
		"{{cache}}", scriptLiteral(t.Cache),
		"{{key}}", "ARRAY["+strings.Join(columns, ", ")+"]",
		"{{outbox}}", scriptLiteral(o.ident()),
	).Replace(triggerScript), nil
}

func (t Trigger) check() error {
	if err := keys.CheckName(t.Cache); err != nil {
		return fmt.Errorf("outbox: cache name %q %w", t.Cache, err)
	}
	if len(t.Key) == 0 {
		return errors.New("outbox: a trigger needs at least one key column")
	}
	if t.Table == "" || slices.Contains(t.Key, "") {
		return errors.New("outbox: a trigger's table or key column has an empty name")
	}
	for _, name := range append([]string{t.Schema, t.Table}, t.Key...) {
		if err := (Outbox{Table: name}).check(); err != nil { // One rule holds for all identifiers.
			return err
		}
	}
	return nil
}

// scriptLiteral quotes s for use inside dollar quotes, whatever standard_conforming_strings says.
// The result has no '$', which could end the quotes, and nothing that a terminal would act on.
func scriptLiteral(s string) string {
	var b strings.Builder
	for _, r := range s {
		if strings.ContainsRune(`$'\`, r) || !unicode.IsPrint(r) {
			fmt.Fprintf(&b, `\U%08X`, r)
		} else {
			b.WriteRune(r)
		}
	}
	if b.String() == s {
		return "'" + s + "'"
	}
	return "E'" + b.String() + "'"
}
