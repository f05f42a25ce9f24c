package main

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/larder/larder/internal/operator"
)

// valueLimit is how many bytes of each value are shown without --full.
const valueLimit = 2048

type inspectCommand struct {
	Key   []string      `arg:"" name:"cache-and-key" help:"CACHE FIELD..., or a whole Redis key."`
	Full  bool          `help:"Show all of each value, and not only its first 2 KiB."`
	Flags operatorFlags `embed:""`
}

// Help is the longer text that kong shows for the command.
func (inspectCommand) Help() string {
	return keyHelp + ` It writes nothing, and cannot see the copies in a process's memory.

Exits with 0 if a cache could serve an entry, 3 if there is none or all are void or expired, and 4 if the cache seems unknown.

Examples:

	larder inspect product acme 42 --redis redis://cache:6379
	larder inspect larder:product:acme:42
	larder inspect product acme 42 --json --full | jq '.entries[].value.json'`
}

func (c inspectCommand) Run(ctx context.Context, s streams) error {
	keys, err := operator.ParseKeys(c.Flags.Prefix, c.Key)
	if err != nil {
		return usage(err)
	} else if len(keys) > 1 {
		return usage(errors.New("inspect takes one key"))
	}
	conn, err := c.Flags.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	limit := valueLimit
	if c.Full {
		limit = math.MaxInt
	}
	report, err := conn.Inspect(ctx, keys[0], limit)
	if err != nil {
		return err
	}
	err = c.Flags.print(s.out, report, func(p *page) {
		p.line("key       %s", operator.ShellWord(report.Key))
		p.line("fields    %q", report.Fields)
		p.line("server    %s", report.Server)
		for _, e := range report.Entries {
			p.line("")
			printEntry(p, e)
		}
		if len(report.Entries) == 0 {
			p.line("Redis holds no entry for this key, as is normal after an invalidation.")
			p.line("Only if it was evicted or deleted without one may a process still have a copy, until its LocalTTL.")
		}
		p.notes(report.Notes)
	})
	served := func(e operator.Entry) bool { return e.State == operator.Fresh || e.State == operator.Stale }
	switch {
	case err != nil:
		return err
	case report.UnknownCache:
		return exitError{code: exitUnknownCache}
	case !slices.ContainsFunc(report.Entries, served):
		return exitError{code: exitNoEntry}
	}
	return nil
}

func printEntry(p *page, e operator.Entry) {
	p.line("schema    %s", e.Schema)
	if e.Reason != "" {
		p.line("state     %s: %s", e.State, e.Reason)
	} else {
		p.line("state     %s", e.State)
	}
	switch l := e.Lease; {
	case l == nil:
		p.line("lease     none")
	case !l.Held:
		p.line("lease     %s has lapsed", l.Stamp)
	case l.ForSet:
		p.line("lease     %s is held, for a Set", l.Stamp)
	case l.Watched:
		p.line("lease     %s is held, for a load that other processes wait for", l.Stamp)
	default:
		p.line("lease     %s is held, for a load", l.Stamp)
	}
	if e.Outcome != nil {
		p.line("last load %s %q", e.Outcome.Kind, e.Outcome.Message)
	}
	if e.Stored != nil {
		printStored(p, e.Stored)
	}
}

func printStored(p *page, e *operator.Stored) {
	p.line("age       %v: loaded at %s, in %v", millis(e.AgeMillis), e.Loaded.Format(timeLayout), time.Duration(e.TookMicros)*time.Microsecond)
	switch {
	case e.FreshMillis > 0 && e.KeptMillis > e.FreshMillis:
		p.line("time left %v, and then a stale window of %v", millis(e.FreshMillis), millis(e.KeptMillis-e.FreshMillis))
	case e.FreshMillis > 0:
		p.line("time left %v", millis(e.FreshMillis))
	case e.KeptMillis > 0:
		p.line("time left %v of its stale window; its TTL ended %v ago", millis(e.KeptMillis), millis(-e.FreshMillis))
	default:
		p.line("time left none, since %v ago", millis(-e.KeptMillis))
	}
	if e.Provisional {
		p.line("source    may be a lagging replica, so its life was cut short")
	}
	for _, tag := range e.Tags {
		p.line("tag       %s (%s)", operator.ShellWord(string(tag.Name)), tag.State)
	}
	if e.Absent {
		p.line("value     none: the loader returned ErrNotFound")
		return
	} else if e.Value == nil {
		p.line("size      %s stored", humanize.IBytes(uint64(e.StoredBytes)))
		return
	}
	p.line("size      %s stored, %s decoded", humanize.IBytes(uint64(e.StoredBytes)), humanize.IBytes(uint64(e.DecodedBytes)))
	p.line("value     %s", e.Value.Encoding)
	for _, line := range e.Value.Lines() {
		p.line("  %s", line)
	}
	if e.Value.Truncated {
		p.line("  ... --full shows the rest")
	}
}

// millis drops the fraction of a duration that is long enough not to need it.
func millis(n int64) time.Duration {
	d := time.Duration(n) * time.Millisecond
	if d >= time.Minute {
		return d.Round(time.Second)
	}
	return d
}
