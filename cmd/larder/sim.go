package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/larder/larder/internal/sim"
	"github.com/larder/larder/internal/trace"
)

// longTrace is the number of requests from which a run shows its progress.
const longTrace = 500_000

type simCommand struct {
	Trace string `arg:"" help:"A file of traffic, or - for standard input. Plain, gzip or zstd."`

	Capacity    []sim.Capacity `short:"c" placeholder:"N" help:"Capacities to try, as in 5000,50k or 64MiB,1GiB or 1%,10%. The default is seven, from 1% to 50% of all keys."`
	Key         string         `placeholder:"COLUMN" help:"The CSV column of keys: its name (default: key), or its number from 1 if there is no header."`
	Size        string         `placeholder:"COLUMN" xor:"sizes" help:"The CSV column of sizes in bytes (default: size, if there is one). Capacities are then in bytes."`
	IgnoreSizes bool           `xor:"sizes" help:"Count entries even if there is a size column."`
	Format      string         `enum:"auto,lines,csv,monitor" default:"auto" help:"The kind of trace: ${enum}."`
	Rate        int            `placeholder:"N" help:"Requests a second, for Redis's clocks. The default is MONITOR's own times, else 1000."`
	JSON        bool           `help:"Print the results as JSON."`
	Plot        string         `placeholder:"FILE" help:"Also draw the results, as .png, .svg or .pdf."`
}

// Help is the longer text that kong shows for the command.
func (simCommand) Help() string {
	return `A trace has one key a line, or is CSV, or is the output of "redis-cli MONITOR". It is replayed through the real local tier with each policy, through Belady's optimum, and through models of Redis's allkeys-lru and allkeys-lfu.

Examples:

	larder sim keys.txt
	larder sim keys.txt.zst -c 10k,100k,1M --plot hits.png
	larder sim reads.csv.gz --key url --size bytes -c 64MiB,1GiB
	redis-cli MONITOR | head -n 1000000 | larder sim - --json`
}

// Validate refuses, before a long run, what would fail after it.
func (c simCommand) Validate() error {
	if c.Rate < 0 {
		return errors.New("--rate must be above zero")
	}
	if c.Plot == "" {
		return nil
	}
	if !slices.Contains([]string{".png", ".svg", ".pdf"}, strings.ToLower(filepath.Ext(c.Plot))) {
		return fmt.Errorf("--plot %q must end in .png, .svg or .pdf", c.Plot)
	}
	if _, err := os.Stat(filepath.Dir(c.Plot)); err != nil {
		return fmt.Errorf("--plot %q: its directory: %w", c.Plot, errors.Unwrap(err))
	}
	return nil
}

func (c simCommand) Run(ctx context.Context, s streams) error {
	bar := newProgress(s.err)
	report, err := c.simulate(ctx, s.in, bar)
	bar.clear()
	if err != nil {
		return err
	}
	if c.JSON {
		encoder := json.NewEncoder(s.out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	} else {
		err = report.WriteText(s.out)
	}
	if err != nil || c.Plot == "" {
		return err
	}
	return report.SavePlot(c.Plot)
}

func (c simCommand) simulate(ctx context.Context, in io.Reader, bar *progress) (*sim.Report, error) {
	name := "standard input"
	if c.Trace != "-" {
		name = fmt.Sprintf("%q", c.Trace)
		file, err := os.Open(c.Trace)
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", name, errors.Unwrap(err))
		}
		defer file.Close()
		in = file
	}
	source := interruptible(ctx, in)
	defer source.Close()

	options := trace.Options{Key: c.Key, Size: c.Size, IgnoreSizes: c.IgnoreSizes}
	if c.Format != "auto" {
		options.Format = trace.Format(c.Format)
	}
	count := 0
	traffic, err := sim.Load(func(yield func(trace.Request, error) bool) {
		for request, err := range options.Read(source) {
			if count++; count%longTrace == 0 {
				bar.count(count, "requests read")
			}
			if !yield(request, err) {
				return
			}
		}
	})
	if errors.Is(err, trace.ErrNoKeyColumn) {
		err = fmt.Errorf(`%w; name or number the column with --key, or pass "--format lines" if each whole line is a key`, err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}

	config := sim.Config{Capacities: c.Capacity, Rate: c.Rate}
	if count >= longTrace {
		config.Progress = bar.step
	}
	return sim.Run(ctx, traffic, config)
}

// interruptible returns a reader that fails once ctx ends, even while r blocks,
// as a quiet pipe does. Its goroutine stops at r's end, or at the first read
// of r that returns after Close.
func interruptible(ctx context.Context, r io.Reader) io.ReadCloser {
	out, in := io.Pipe()
	stop := context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}
