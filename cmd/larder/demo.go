package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/larder/larder/internal/demo"
)

type demoCommand struct {
	Redis    string `placeholder:"URL" help:"Use this Redis, as in redis://localhost:6379/0. The default is a private redis-server if one is on PATH, else an embedded one."`
	Postgres string `placeholder:"URL" help:"Use this PostgreSQL in place of SQLite, as in postgres://user@localhost/db."`
	Trace    string `placeholder:"FILE" help:"Replay the start of this traffic: one key a line, CSV with a column named key, or redis-cli MONITOR output; plain, gzip or zstd."`
	Report   string `placeholder:"FILE" help:"Also write one HTML page that plots the database's load in each incident. An existing file is replaced only if the run succeeds."`
}

// Help is the longer text that kong shows for the command.
func (demoCommand) Help() string {
	return "The demo runs a product catalog as 30 instances, and takes about a minute. " +
		"On servers that you name, it touches only its own keys and table, and removes them when it ends or is interrupted."
}

func (c demoCommand) Run(ctx context.Context, s streams) error {
	var page *demo.PageFile
	if c.Report != "" {
		var err error
		if page, err = demo.CheckPageFile(c.Report, c.Trace); err != nil {
			return fmt.Errorf("--report %q: %w", c.Report, err)
		}
	}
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
	err = report.WriteText(s.out)
	if page != nil { // even if standard output has failed, so that the run is not lost
		if failed := page.Save(report); failed != nil {
			err = errors.Join(err, fmt.Errorf("--report %q: %w", c.Report, failed))
		}
	}
	return err
}
