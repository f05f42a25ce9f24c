package main

import (
	"context"
	"io"

	"github.com/larder/larder/outbox"
)

// outboxFlags name the outbox table, for the commands that must agree on it.
type outboxFlags struct {
	OutboxSchema string `placeholder:"NAME" help:"The outbox table's schema. The default is the search path."`
	OutboxTable  string `placeholder:"NAME" help:"The outbox table. The default is larder_outbox."`
}

func (f outboxFlags) outbox() outbox.Outbox {
	return outbox.Outbox{Schema: f.OutboxSchema, Table: f.OutboxTable}
}

type outboxCommand struct {
	Table  string      `and:"trigger" placeholder:"NAME" help:"Also print triggers for this table. Names are exact, and take no SQL quotes."`
	Cache  string      `and:"trigger" placeholder:"NAME" help:"The cache that holds the table's rows, as in its Options.Name."`
	Key    []string    `and:"trigger" placeholder:"COLUMN" help:"The columns of the cache's key, in the order of its fields."`
	Schema string      `placeholder:"NAME" help:"The schema of --table. The default is the search path."`
	Outbox outboxFlags `embed:""`
}

// Help is the longer text that kong shows for the command.
func (outboxCommand) Help() string {
	return `The triggers record every insert, update, delete and TRUNCATE, and "larder relay" delivers them. ` +
		`The SQL is safe to run again. This command connects to nothing.

Examples:

	larder outbox > 0007_outbox.sql
	larder outbox --table products --cache product --key tenant,id |
	  psql -v ON_ERROR_STOP=1 "$DATABASE_URL"`
}

func (c outboxCommand) Run(_ context.Context, s streams) error {
	box := c.Outbox.outbox()
	script, err := box.SchemaSQL()
	if err != nil {
		return err
	}
	if c.Schema+c.Table+c.Cache != "" || len(c.Key) > 0 {
		triggers, err := box.TriggerSQL(outbox.Trigger{Schema: c.Schema, Table: c.Table, Cache: c.Cache, Key: c.Key})
		if err != nil {
			return err
		}
		script += "\n" + triggers
	}
	_, err = io.WriteString(s.out, script)
	return err
}
