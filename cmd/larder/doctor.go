package main

import (
	"context"
	"errors"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/larder/larder/internal/operator"
)

type doctorCommand struct {
	Sample   int           `default:"10000" help:"About how many keys to scan on each primary, 100 at a time, for oversize entries."`
	Oversize string        `default:"1MiB" placeholder:"SIZE" help:"Report entries that take more of Redis's memory than this (default: 1MiB)."`
	Flags    operatorFlags `embed:""`
}

// Help is the longer text that kong shows for the command.
func (doctorCommand) Help() string {
	return `It checks every primary, changes no key, fetches no value, and rests between the pages of its scan. ` +
		`Run it with the service's own URL to check that user's permissions.

Exits with 5 if it finds a problem, and otherwise with 0, even if there are warnings.

Examples:

	larder doctor --redis redis://cache:6379
	REDISCLI_AUTH=... larder doctor --redis rediss://cache:6380 --tls-ca ca.pem
	larder doctor --redis 'redis://sentinel:26379?master_name=main' --json`
}

func (c doctorCommand) Run(ctx context.Context, s streams) error {
	oversize, err := humanize.ParseBytes(c.Oversize)
	if err != nil || c.Sample < 1 {
		return usage(errors.New("--sample must be positive, and --oversize a size such as 512KiB"))
	}
	names, err := operator.NewNames(c.Flags.Prefix)
	if err != nil {
		return usage(err)
	}
	target, err := c.Flags.target()
	if err != nil {
		return err
	}
	findings := target.Doctor(ctx, names, operator.Limits{Sample: c.Sample, Oversize: oversize})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err = c.Flags.print(s.out, map[string]any{"findings": findings}, func(p *page) {
		for i, f := range findings {
			if i == 0 || f.Server != findings[i-1].Server {
				p.line("%s", f.Server)
			}
			if p.line("  %-7s  %-12s  %s", f.Level, f.Check, f.Detail); f.Remedy != "" {
				p.line("%25s%s", "", f.Remedy)
			}
		}
	})
	if err == nil && slices.ContainsFunc(findings, func(f operator.Finding) bool { return f.Level == operator.Problem }) {
		return exitError{code: exitProblems}
	}
	return err
}
