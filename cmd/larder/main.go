// Command larder shows what the Larder cache does for a database, looks into a running fleet, and runs its outbox.
//
//	larder demo        play five incidents against a plain LRU and against Larder
//	larder sim         find the policy and capacity that suit your own traffic
//	larder inspect     show what Redis holds for a key
//	larder invalidate  invalidate keys, tags or a whole cache
//	larder watch       print invalidations as they happen
//	larder doctor      check a Redis for what Larder needs
//	larder outbox      print the SQL for the outbox table and for a table's triggers
//	larder relay       deliver the outbox's invalidations to Redis
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"reflect"
	"regexp"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9/logging"
)

// commands lists the subcommands. Each lives in a file of its own, and has a
// method Run(context.Context, streams) error.
type commands struct {
	Version kong.VersionFlag `help:"Print the version."`

	Demo       demoCommand       `cmd:"" help:"Play five incidents against a plain LRU and against Larder, and measure both."`
	Sim        simCommand        `cmd:"" help:"Replay your own traffic, and print the hit ratio of each policy by capacity."`
	Inspect    inspectCommand    `cmd:"" help:"Show what Redis holds for a key, and whether a cache would serve it."`
	Invalidate invalidateCommand `cmd:"" help:"Invalidate keys, tags or a whole cache, in Redis and in every process."`
	Watch      watchCommand      `cmd:"" help:"Print invalidations as they happen."`
	Doctor     doctorCommand     `cmd:"" help:"Check a Redis for what Larder needs, and say how to mend what it lacks."`
	Outbox     outboxCommand     `cmd:"" help:"Print the SQL for the outbox table, and for triggers that invalidate a cache when a table changes."`
	Relay      relayCommand      `cmd:"" help:"Deliver the invalidations in a PostgreSQL outbox to Redis."`
}

// streams are a command's input, and where it writes: results to out, progress to err.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

const (
	exitFailure      = 1
	exitUsage        = 2
	exitNoEntry      = 3
	exitUnknownCache = 4
	exitProblems     = 5
	exitInterrupted  = 130
)

// exitError ends a command with a code of its own. It has no cause if the output has already said why.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string { return fmt.Sprintf("exit %d: %v", e.code, e.cause) }

func usage(cause error) error { return exitError{exitUsage, cause} }

func main() {
	logging.Disable() // go-redis would log the errors that it also returns

	// The first signal lets the command clean up, and a second one kills it.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], streams{in: os.Stdin, out: os.Stdout, err: os.Stderr}))
}

func run(ctx context.Context, args []string, s streams) int {
	parser := kong.Must(&commands{},
		kong.Name("larder"),
		kong.Description("Larder is a read-through cache for Go services: process memory, then Redis, then your loader."),
		kong.Vars{"version": "larder " + version()},
		kong.Writers(s.out, s.err),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(s),
		kong.KindMapper(reflect.String, kong.MapperFunc(exactString)),
	)
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		complain(s.err, fmt.Errorf(`%w; see "larder --help"`, err))
		return exitUsage
	}
	if err := command.Run(); err != nil {
		if exit, ok := errors.AsType[exitError](err); ok {
			if exit.cause != nil {
				complain(s.err, exit.cause)
			}
			return exit.code
		}
		complain(s.err, err)
		if errors.Is(ctx.Err(), context.Canceled) {
			return exitInterrupted
		}
		return exitFailure
	}
	return 0
}

// version is the module's, as the go command recorded it.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(unknown)"
}

// exactString keeps an argument's bytes. kong's own mapper replaces invalid UTF-8, which would name another key.
func exactString(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	target.SetString(token.String())
	return err
}

var (
	credentials     = regexp.MustCompile(`://.*@`)
	passwordSetting = regexp.MustCompile(`(?i)(password\s*=).*`)
)

// complain hides credentials, because a usage error quotes the argument that
// it could not place, and that may be a URL or a connection string.
func complain(w io.Writer, err error) {
	text := credentials.ReplaceAllString(err.Error(), "://***@")
	text = "larder: " + passwordSetting.ReplaceAllString(text, "$1***")
	(&page{w: w}).notes(strings.Split(text, "\n"))
}
