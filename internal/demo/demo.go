// Package demo plays incidents against a product catalog that runs as many
// instances, once with a plain LRU in each and once with Larder, and measures
// what the database and the shoppers see.
//
// An incident writes a script: a warm-up, then timed events. A run plays one
// script against a new fleet of one contender. To add an incident, write its
// script function and list it in incidents.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	// connectTimeout is how long a server may take to answer for the first time.
	connectTimeout = 3 * time.Second
	// cleanUpTimeout bounds the removal of the demo's keys, and of its table.
	cleanUpTimeout = 20 * time.Second
)

// Run plays every incident against every contender. It removes its keys, table
// and files before it returns, also when ctx is cancelled.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	return runAt(ctx, cfg, fullScale, embeddedScale())
}

func runAt(ctx context.Context, cfg Config, size, embeddedSize scale) (report *Report, err error) {
	id := strings.ToLower(rand.Text()[:12]) // keeps this demo's keys and table apart from all others

	server, err := openRedis(ctx, cfg.RedisURL)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, server.close()) }()
	if server.embedded {
		size = embeddedSize
	}

	load, err := newWorkload(size, cfg.TracePath)
	if err != nil {
		return nil, err
	}

	db, err := openDatabase(ctx, cfg.PostgresURL, "larder_demo_"+id, load.products, size.pool)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.close()) }()

	report = &Report{Setup: describe(server, db, load), PoolRate: load.poolRate()}
	done := 0
	for _, incident := range incidents {
		script := incident.script(load)
		result := IncidentResult{
			Name: incident.name, Story: script.story, Design: incident.design,
			Length: script.length(), Mark: script.mark,
		}
		for _, contender := range contenders {
			label := incident.name + ", " + contender.name
			if cfg.Progress != nil {
				cfg.Progress(done, len(incidents)*len(contenders), label)
			}
			r := &run{
				scale: size, script: script, contender: contender,
				db: db, redis: server, prefix: fmt.Sprintf("larder-demo-%s-%d", id, done),
			}
			measured, err := r.play(ctx)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", label, err)
			}
			result.Runs = append(result.Runs, measured)
			done++
		}
		report.Incidents = append(report.Incidents, result)
	}
	return report, nil
}

func describe(server *redisServer, db *database, load *workload) []Fact {
	return []Fact{
		{"Fleet", sprintf("%d instances in this process, each with its own connections and room for %d products",
			load.instances, load.capacity)},
		{"Redis", server.description},
		{"Database", sprintf("%s, %d products, a pool of %d connections, %v added to each query for the network (at most %d queries/s)",
			db.description, load.products, load.pool, queryDelay, load.poolRate())},
		{"Traffic", load.description},
		{"Each run", sprintf("%d reads to warm up, then %v measured, or more where stated; a read fails after %v",
			load.warmUpReads, load.duration, load.timeout)},
	}
}
