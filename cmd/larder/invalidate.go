package main

import (
	"context"
	"errors"

	"github.com/larder/larder/internal/operator"
)

type invalidateCommand struct {
	Args    []string      `arg:"" name:"cache-and-key" help:"CACHE FIELD..., or whole Redis keys, or only CACHE with --tag or --all."`
	Tag     []string      `xor:"what" sep:"none" help:"Invalidate the entries with this tag. May be repeated."`
	All     bool          `xor:"what" help:"Invalidate the whole cache. Every key is then loaded again."`
	Literal bool          `help:"Send the key as typed. For scripts. Without this, a key is refused if a ':' or a %XX makes its fields look like a pasted key, or if Redis lacks it and either holds another spelling of it or has keys of this cache with another number of fields."`
	Flags   operatorFlags `embed:""`
}

// Help is the longer text that kong shows for the command.
func (invalidateCommand) Help() string {
	return keyHelp + `

Exits with 0 once Redis has taken the invalidation and told the processes, 1 if it did not land, and 4 if it landed but the cache seems unknown.

Examples:

	larder invalidate product acme 42 --redis redis://cache:6379
	larder invalidate larder:product:acme:42 larder:product:acme:43
	larder invalidate product --tag tenant:acme
	larder invalidate product --all`
}

func (c invalidateCommand) Run(ctx context.Context, s streams) error {
	send, err := c.plan(ctx)
	if err != nil {
		return usage(err)
	}
	conn, err := c.Flags.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	receipt, err := send(conn)
	if errors.Is(err, operator.ErrAmbiguous) {
		return usage(err)
	} else if err != nil {
		return err
	}
	err = c.Flags.print(s.out, receipt, func(p *page) {
		for _, t := range receipt.Targets {
			what := "all of " + t.Cache
			if t.Tag != nil {
				what = "the tag " + operator.ShellWord(string(*t.Tag)) + " of " + t.Cache
			} else if t.Key != "" {
				what = operator.ShellWord(t.Key)
			}
			if p.line("invalidated %s on %s", what, receipt.Server); !t.Held {
				p.line("Redis had no record of it. If you expected one, check what you typed.")
			}
		}
		p.notes(receipt.Notes)
	})
	if err == nil && receipt.UnknownCache {
		return exitError{code: exitUnknownCache}
	}
	return err
}

// plan checks the arguments, and returns what to do with a connection.
func (c invalidateCommand) plan(ctx context.Context) (func(*operator.Conn) (*operator.Receipt, error), error) {
	if !c.All && len(c.Tag) == 0 {
		keys, err := operator.ParseKeys(c.Flags.Prefix, c.Args)
		return func(conn *operator.Conn) (*operator.Receipt, error) { return conn.InvalidateKeys(ctx, keys, c.Literal) }, err
	} else if len(c.Args) > 1 {
		return nil, errors.New("--tag and --all take a cache's name and no key; repeat --tag for each tag")
	}
	cache, err := operator.NewCache(c.Flags.Prefix, c.Args[0])
	return func(conn *operator.Conn) (*operator.Receipt, error) {
		if c.All {
			return conn.Clear(ctx, cache)
		}
		return conn.InvalidateTags(ctx, cache, c.Tag)
	}, err
}
