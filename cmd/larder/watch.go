package main

import (
	"context"
	"errors"
	"os/signal"
	"syscall"

	"github.com/larder/larder/internal/operator"
)

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

type watchCommand struct {
	Caches []string      `arg:"" optional:"" name:"cache" help:"Show only these caches."`
	Flags  operatorFlags `embed:""`
}

// Help is the longer text that kong shows for the command.
func (watchCommand) Help() string {
	return `It prints a line for each key, tag or clear, with the host and process id that sent it, until it is interrupted or its output is closed. ` +
		`It says when it loses a server and when it is back: what was sent in between is missed. ` +
		`On a cluster each primary announces a tag or a clear, so those appear more than once.

Examples:

	larder watch --redis redis://cache:6379
	larder watch product | grep acme:42
	larder watch --json | jq -r 'select(.event == "key").key'`
}

func (c watchCommand) Run(ctx context.Context, s streams) error {
	names, err := operator.NewNames(c.Flags.Prefix)
	caches := make([]operator.Cache, len(c.Caches))
	for i := 0; i < len(caches) && err == nil; i++ {
		caches[i], err = operator.NewCache(c.Flags.Prefix, c.Caches[i])
	}
	if err != nil {
		return usage(err)
	}
	conn, err := c.Flags.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	status := &page{w: s.err}
	for _, cache := range caches {
		_, notes := conn.Missing(ctx, cache)
		status.notes(notes)
	}

	signal.Ignore(syscall.SIGPIPE) // A write to a closed pipe then fails, and does not kill.
	err = conn.Watch(ctx, names, c.Caches, func(e operator.Event) error {
		return c.Flags.print(s.out, e, func(p *page) { printEvent(p, status, e) })
	})
	if ctx.Err() != nil || errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}

func printEvent(p, status *page, e operator.Event) {
	at := e.Time.Format(timeLayout)
	switch e.Kind {
	case operator.KeyEvent:
		p.line("%s key   %s from %s", at, operator.ShellWord(e.Key), e.Origin)
	case operator.TagEvent:
		p.line("%s tag   %s %s from %s", at, e.Cache, operator.ShellWord(string(*e.Tag)), e.Origin)
	case operator.ClearEvent:
		p.line("%s clear %s from %s", at, e.Cache, e.Origin)
	case operator.UnknownEvent:
		p.line("%s unknown message, on which caches drop their copies: %q", at, e.Detail)
	case operator.Listening:
		status.line("%s listening to %s", at, e.Server)
	case operator.Lost:
		status.line("%s lost %s, and will keep trying: %s", at, e.Server, e.Detail)
	case operator.Reconnected:
		status.line("%s reconnected to %s; messages may have been missed", at, e.Server)
	case operator.Joined:
		status.line("%s listening to the new primary %s; messages may have been missed", at, e.Server)
	case operator.Left:
		status.line("%s %s is no longer a primary", at, e.Server)
	}
}
