package main

import (
	"context"

	"github.com/larder/larder/internal/demo"
)

type demoCommand struct {
	Redis    string `placeholder:"URL" help:"Use this Redis, as in redis://localhost:6379/0. The default is a private redis-server if one is on PATH, else an embedded one."`
	Postgres string `placeholder:"URL" help:"Use this PostgreSQL in place of SQLite, as in postgres://user@localhost/db."`
	Trace    string `placeholder:"FILE" help:"Replay the start of this traffic: one key a line, CSV with a column named key, or redis-cli MONITOR output; plain, gzip or zstd."`
}

// Help is the longer text that kong shows for the command.
func (demoCommand) Help() string {
	return "The demo runs a product catalog as 30 instances, and takes about a minute. " +
		"On servers that you name, it touches only its own keys and table, and removes them when it ends or is interrupted."
}

func (c demoCommand) Run(ctx context.Context, s streams) error {
	bar := newProgress(s.err)
	report, err := demo.Run(ctx, demo.Config{
		RedisURL:    c.Redis,
		PostgresURL: c.Postgres,
		TracePath:   c.Trace,
		Progress:    bar.step,
	})
	bar.clear()
	if err != nil {
		return err
	}
	return report.WriteText(s.out)
}
