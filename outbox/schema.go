package outbox

import (
	"context"
	"fmt"
	"strings"
)

// notifyChannel is shared by all outboxes in a database: waking another's relay costs one query.
const notifyChannel = "larder_outbox"

// schemaBody returns early if its work is done, because replacing a trigger would queue
// every writer behind the longest open transaction.
//
// A notification carries an id at or below those of the new rows, where the relay starts to look.
// It is rounded down, because PostgreSQL merges a transaction's equal notifications.
const schemaBody = `
BEGIN
	IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = to_regclass(%[2]s) AND tgname = 'larder_notify') THEN
		RETURN;
	END IF;
	PERFORM pg_advisory_xact_lock(hashtext('larder_outbox'));

	CREATE TABLE IF NOT EXISTS %[1]s (
		id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
		cache text NOT NULL,
		kind text NOT NULL, -- 'key', 'tag' or 'clear'
		parts bytea[] NOT NULL, -- a key's parts, or one tag, in UTF-8
		created_at timestamptz NOT NULL DEFAULT clock_timestamp()
	) WITH (vacuum_truncate = false); -- truncation would lock writers out

	CREATE OR REPLACE FUNCTION %[3]s() RETURNS trigger LANGUAGE plpgsql AS $notify$
	BEGIN
		PERFORM pg_notify('` + notifyChannel + `', (min(id) & -256)::text) FROM inserted HAVING count(*) > 0;
		RETURN NULL;
	END
	$notify$;

	CREATE OR REPLACE TRIGGER larder_notify AFTER INSERT ON %[1]s
		REFERENCING NEW TABLE AS inserted
		FOR EACH STATEMENT EXECUTE FUNCTION %[3]s();
END
`

// SchemaSQL returns the statement that [Outbox.Install] runs, for use in a migration.
func (o Outbox) SchemaSQL() (string, error) {
	if err := o.check(); err != nil {
		return "", err
	}
	body := fmt.Sprintf(schemaBody, o.ident(), dollarQuoted(o.ident()), o.inSchema("larder_outbox_notify"))
	return "DO " + dollarQuoted(body) + ";\n", nil
}

// Install creates the table, and the trigger on it that wakes relays. The schema must exist.
// Every process may call it as it starts, all at once: if the table is there, it takes no lock.
func (o Outbox) Install(ctx context.Context, db DB) error {
	statement, err := o.SchemaSQL()
	if err != nil {
		return err
	}
	if err := db.exec(ctx, statement); err != nil {
		return fmt.Errorf("outbox: install %s: %w", o.ident(), err)
	}
	return nil
}

// dollarQuoted returns text as a string constant, between delimiters that text cannot close.
func dollarQuoted(text string) string {
	tag := "$larder"
	for strings.Contains(text, tag) {
		tag += "_"
	}
	return tag + "$" + text + tag + "$"
}
