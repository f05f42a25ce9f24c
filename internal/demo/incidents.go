package demo

import (
	"context"
	"time"
)

var incidents = []struct {
	name   string
	script func(*workload) *script
	design string // how the contenders are built to meet it, which is not a result
}{
	{"deploy", deployScript, "Each LRU fills again from the database, and Larder from Redis."},
	{"expiry", expiryScript, "Each LRU loads its own copy again, and Larder loads a product once for the fleet."},
	{"export", exportScript, "A scan pushes popular products out of an LRU, while Larder keeps what is read most often."},
	{"prices", pricesScript, "Larder tells every instance and an LRU tells no other, so compare the outdated reads as well as the load."},
	{"outage", outageScript, "Larder pays in queries for fresher prices: its copies lapse by MaxLag, and it discards the rest when Redis returns."},
}

// script is an incident as every contender meets it.
type script struct {
	story    string
	mark     Mark
	ttl      time.Duration
	capacity int
	maxLag   time.Duration // zero for Larder's default
	// hasOutage puts the fleet's connections to Redis under the run's outage.
	hasOutage bool

	warmUp []request
	// warmUpOver slows the warm-up to this length, where the time at which
	// entries were filled matters and so must not depend on the contender.
	warmUpOver time.Duration

	events []event // in any order
}

// event is something that happens at a set time into the run.
type event struct {
	at time.Duration
	do func(ctx context.Context, r *run, due time.Time)
}

// length is the time of the last event, to the nearest Tick.
func (s *script) length() (last time.Duration) {
	for _, e := range s.events {
		last = max(last, e.at)
	}
	return last.Round(Tick)
}

// spread schedules action on each request, evenly over the first span of the run.
func (s *script) spread(requests []request, span time.Duration, action func(*run, context.Context, request, time.Time)) {
	for i, req := range requests {
		s.events = append(s.events, event{
			at: fraction(span, i, len(requests)),
			do: func(ctx context.Context, r *run, due time.Time) { action(r, ctx, req, due) },
		})
	}
}

func fraction(d time.Duration, i, n int) time.Duration {
	return d * time.Duration(i) / time.Duration(n)
}

// ordinaryDay is the script to which an incident adds its trouble.
func ordinaryDay(w *workload, story string) *script {
	s := &script{story: story, ttl: steadyTTL, capacity: w.capacity, warmUp: w.warmUp}
	s.spread(w.reads, w.duration, (*run).shop)
	return s
}

func deployScript(w *workload) *script {
	s := ordinaryDay(w, sprintf("all %d instances restart at once, with empty memory", w.instances))
	s.mark = Mark{Label: "restart", At: w.duration / 6}
	s.events = append(s.events, event{
		at: s.mark.At,
		do: func(ctx context.Context, r *run, _ time.Time) {
			if err := r.fleet.deploy(ctx); err != nil {
				r.abort(err)
			}
		},
	})
	return s
}

// expiryScript has traffic of its own, because ordinary traffic does not read
// thousands of keys often enough to notice them expire within seconds.
func expiryScript(w *workload) *script {
	const holders = 3 // instances that serve each product
	s := &script{
		ttl: w.duration * 2 / 3,
		// Twice the need, so that only expiry causes misses.
		capacity:   2 * w.expiring * holders / w.instances,
		warmUpOver: w.duration / 6,
	}
	s.story = sprintf("%d products, each cached on %d instances within %v, reach their %v TTL under %d reads/s of their own",
		w.expiring, holders, s.warmUpOver, s.ttl, w.rate)
	for holder := range holders {
		for id := range w.expiring {
			s.warmUp = append(s.warmUp, request{instance: (id*holders + holder) % w.instances, product: int64(id)})
		}
	}
	random := newRandom(3)
	reads := make([]request, w.readsAt(w.rate))
	for i := range reads {
		reads[i] = s.warmUp[random.IntN(len(s.warmUp))]
	}
	s.spread(reads, w.duration, (*run).shop)
	return s
}

func exportScript(w *workload) *script {
	s := ordinaryDay(w, sprintf("a job reads all %d products through the load balancer while shoppers browse", w.products))
	scan := make([]request, w.products)
	for i := range scan {
		scan[i] = request{instance: i % w.instances, product: int64(i)}
	}
	s.spread(scan, w.duration, (*run).read) // no shopper waits for these
	return s
}

// priceChanges changes products as often as they are read, so popular ones most.
func (w *workload) priceChanges(reads []request) []request {
	const readsPerChange = 100
	random := newRandom(4)
	changes := make([]request, len(reads)/readsPerChange)
	for i := range changes {
		changes[i] = request{instance: random.IntN(w.instances), product: reads[random.IntN(len(reads))].product}
	}
	return changes
}

func pricesScript(w *workload) *script {
	changes := w.priceChanges(w.reads)
	s := ordinaryDay(w, sprintf("%d price changes race with reads; the instance that writes one then invalidates it", len(changes)))
	s.spread(changes, w.duration, (*run).changePrice)
	return s
}
