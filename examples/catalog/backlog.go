package main

import (
	"context"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/larder/larder/outbox"
)

// backlogGauge shows whether any relay is delivering. The alert LarderOutboxBehind reads it.
func (db database) backlogGauge() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "larder_outbox_oldest_seconds",
		Help: "Age of the oldest undelivered invalidation, or NaN if the outbox cannot be read.",
	}, func() float64 {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		backlog, err := db.outbox.Backlog(ctx, outbox.Pgx(db.pool))
		if err != nil {
			return math.NaN() // zero would say that all is delivered
		}
		return backlog.Oldest.Seconds()
	})
}
