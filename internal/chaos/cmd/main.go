//go:build unix

// Command cmd is "make chaos". docs/chaos.md says what it checks.
package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9/logging"

	"github.com/larder/larder/internal/chaos"
)

type flags struct {
	Topology   []chaos.Topology `default:"standalone,sentinel,cluster" enum:"standalone,sentinel,cluster" help:"Where to run."`
	Seed       uint64           `help:"Chooses the faults and the calls. Default: a random one."`
	Operations uint             `default:"10000000" help:"Reads, invalidations and Syncs to check, in all."`
	Faults     uint             `default:"500" help:"Faults to inject, in all."`
	Rounds     uint             `default:"${leakRounds}" help:"The fewest rounds in each topology. It takes ${leakRounds} to judge leaks."`
	Timeout    time.Duration    `default:"30m" help:"Fail if the run takes longer."`
	Worker     bool             `hidden:""`
}

func main() {
	var f flags
	cli := kong.Parse(&f, kong.Name("chaos"), kong.Description("Checks Larder's promises under faults."),
		kong.Vars{"leakRounds": fmt.Sprint(chaos.LeakRounds)})
	logging.Disable() // go-redis would report each fault.
	if f.Worker {
		debug.SetGCPercent(400) // With so small a heap, the collector would take much of the cores.
		cli.FatalIfErrorf(chaos.Serve(os.Stdin, os.Stdout))
		return
	}
	if err := f.run(); err != nil {
		fmt.Println("FAIL:", err)
		os.Exit(1)
	}
}

func (f flags) run() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, f.Timeout, errors.New("--timeout has passed"))
	defer cancel()
	if f.Seed == 0 {
		f.Seed = uint64(rand.Uint32())
	}

	share := func(total uint) int { return (int(total) + len(f.Topology) - 1) / len(f.Topology) }
	var operations, faults int
	var failed []chaos.Topology
	for _, topology := range f.Topology {
		fmt.Printf("== %s, seed %d\n", topology, f.Seed)
		began := time.Now()
		result, err := chaos.Run(ctx, chaos.Config{
			Topology: topology, Seed: f.Seed, Operations: share(f.Operations), Faults: share(f.Faults), Rounds: int(f.Rounds),
			Round: 5 * time.Second, MaxLag: 300 * time.Millisecond, Worker: []string{self, "--worker"},
		})
		if result != nil {
			fmt.Printf("%vtook %v\n", result, time.Since(began).Round(time.Second))
			operations, faults, err = operations+result.Operations, faults+result.FaultCount(), errors.Join(err, result.Err())
		}
		if err != nil {
			fmt.Println(err)
			failed = append(failed, topology)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	if failed != nil {
		return fmt.Errorf("%v, with --seed %d", failed, f.Seed)
	}
	fmt.Printf("ok: %d operations and %d faults, with no violation\n", operations, faults)
	if f.Rounds >= chaos.LeakRounds {
		fmt.Println("ok: goroutines and heap are flat")
	}
	return nil
}
