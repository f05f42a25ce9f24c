// Command peers times Larder beside other caches, on Redis servers that it
// starts, and prints Markdown tables. Run it with "make bench", and see
// "make bench ARGS=-h" for the flags.
//
// A row is one workload. Its entrants take short turns in rotation, so that a
// noisy machine slows them alike. Every read is checked, and an entrant that
// fails in any turn gets no figure.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"time"
)

type config struct {
	rows, contenders *regexp.Regexp
	rounds           int
	turn, timeout    time.Duration
	keys             int
	ballastMB        int
	profiles         string
	list             bool

	traces                                   string
	replayRequests, replayRate, replayRounds int
}

func main() {
	cfg, err := parse(os.Args[1:])
	if err == nil {
		err = run(cfg, os.Stdout)
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "peers:", err)
		os.Exit(1)
	}
}

func parse(args []string) (config, error) {
	all := regexp.MustCompile("")
	cfg := config{rows: all, contenders: all}
	flags := flag.NewFlagSet("peers", flag.ContinueOnError)
	pattern := func(re **regexp.Regexp) func(string) error {
		return func(s string) (err error) { *re, err = regexp.Compile(s); return err }
	}
	flags.Func("rows", "run the rows whose names match this `regexp`, such as ^target/", pattern(&cfg.rows))
	flags.Func("contenders", "in rows with peers, run the contenders that match this `regexp`, such as larder|rueidis", pattern(&cfg.contenders))
	flags.BoolVar(&cfg.list, "list", false, "print the names of the rows, and run nothing")
	flags.IntVar(&cfg.rounds, "rounds", 5, "turns for each entrant of a row")
	flags.DurationVar(&cfg.turn, "turn", 100*time.Millisecond, "timed length of a turn")
	flags.DurationVar(&cfg.timeout, "redis-timeout", 0, "Larder's Timeout, in place of its default, for a machine that stalls")
	flags.IntVar(&cfg.keys, "keys", 20_000, "most keys that an instance reads before a new one takes its place")
	flags.IntVar(&cfg.ballastMB, "ballast", 64, "`megabytes` of live heap that stand for the rest of a service")
	flags.StringVar(&cfg.profiles, "cpuprofile", "", "write CPU profiles of Larder's timed work to this `directory`, for go tool pprof DIR/*")
	flags.StringVar(&cfg.traces, "traces", "", "`directory` with orm-busy.* and web07.*, for the replay rows")
	flags.IntVar(&cfg.replayRequests, "replay-requests", 150_000, "most requests replayed from a trace")
	flags.IntVar(&cfg.replayRate, "replay-rate", 25_000, "requests a second offered to the whole fleet in a replay")
	flags.IntVar(&cfg.replayRounds, "replay-rounds", 1, "replays for each contender")
	if err := flags.Parse(args); err != nil {
		return cfg, err
	}
	switch {
	case flags.NArg() > 0:
		return cfg, fmt.Errorf("unexpected argument %q: choose rows with -rows", flags.Arg(0))
	case min(cfg.rounds, cfg.replayRequests, cfg.replayRate, cfg.replayRounds) < 1 || cfg.turn <= 0:
		return cfg, errors.New("-rounds, -turn and the -replay flags must be positive")
	case cfg.keys < batchSize:
		return cfg, fmt.Errorf("-keys must be at least %d", batchSize)
	case cfg.ballastMB < 0:
		return cfg, errors.New("-ballast must not be negative")
	}
	return cfg, nil
}

func run(cfg config, out io.Writer) error {
	l := &lab{config: cfg}
	defer l.close()
	tables := l.tables()
	chosen := 0
	for i := range tables {
		chosen += tables[i].keep(cfg.rows)
	}
	if chosen == 0 {
		return fmt.Errorf("no row matches %q: -list prints their names", cfg.rows)
	}
	if cfg.list {
		for _, t := range tables {
			for _, r := range t.rows {
				fmt.Fprintln(out, r.name)
			}
		}
		return nil
	}

	if err := l.start(); err != nil {
		return err
	}
	defer runtime.KeepAlive(ballast(cfg.ballastMB))
	fmt.Fprintf(out, "%s, %d CPUs, Redis %s, %d MB of ballast. Medians of %d turns of %v, ± half their range.\n",
		runtime.Version(), runtime.GOMAXPROCS(0), l.version, cfg.ballastMB, cfg.rounds, cfg.turn)
	fmt.Fprintf(out, "Measured round trips: %v on loopback, %v with 1 ms added.\n", l.near.roundTrip, l.far.roundTrip)
	failures := 0
	for _, t := range tables {
		failures += t.print(out, l.play)
	}
	if failures > 0 {
		return fmt.Errorf("%d failures, listed under their tables", failures)
	}
	return nil
}

func (l *lab) tables() []table {
	return []table{l.targets(), l.grid(), l.features(), l.scaling(), l.redisCosts()}
}
