package demo

import (
	"cmp"
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/netfault"
)

// outageLaps makes the run long enough for an outage that outlasts MaxLag. A
// shorter one would flatter Larder, which trusts its copies for that long.
const outageLaps = 3

// outageScript ends the price changes with the outage. A later one would
// invalidate its product again, and so hide an invalidation that was lost.
func outageScript(w *workload) *script {
	s := &script{ttl: steadyTTL, capacity: w.capacity, warmUp: w.warmUp, maxLag: w.maxLag, hasOutage: true}
	reads := slices.Repeat(w.reads, outageLaps)
	random := newRandom(5)
	for i := range reads {
		reads[i].instance = random.IntN(w.instances) // or each lap would find the last one's products in memory
	}
	s.spread(reads, outageLaps*w.duration, (*run).shop)

	begin, length := w.duration/6, 2*w.duration
	s.mark = Mark{Label: "no Redis", At: begin, For: length}
	changes := w.priceChanges(reads[:2*len(w.reads)])
	s.events = append(s.events, event{at: begin, do: func(ctx context.Context, r *run, due time.Time) {
		r.outage.begin()
		var writers sync.WaitGroup
		for i, change := range changes {
			at := due.Add(fraction(length, i, len(changes)))
			if sleepUntil(ctx, at) {
				writers.Go(func() { r.changePrice(ctx, change, at) })
			}
		}
		sleepUntil(ctx, due.Add(length))
		r.outage.end()
		writers.Wait()
	}})
	s.story = sprintf("for %v of a %v run, all traffic to and from Redis is lost while %d prices change; "+
		"Larder's MaxLag is %v, and the LRU never needs Redis", length, outageLaps*w.duration, len(changes), w.maxLag)
	return s
}

// outage loses traffic at the fleet's end, so the server and its other users are left alone.
type outage struct {
	network netfault.Network
	ended   time.Time
}

// dialer connects as a client with these options would.
func (o *outage) dialer(options redis.Options) func(context.Context, string, string) (net.Conn, error) {
	options.DialTimeout = cmp.Or(options.DialTimeout, connectTimeout)
	dial := redis.NewDialer(&options)
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return o.network.Adopt(addr, conn)
	}
}

func (o *outage) begin() { o.network.BlackHole("") }

// end brings Redis back with all that it held, and resets the old connections.
func (o *outage) end() {
	if o.ended.IsZero() {
		o.network.Heal("")
		o.network.Cut("")
		o.ended = time.Now()
	}
}

// Aftermath is what became of the price changes made during an outage.
type Aftermath struct {
	Pending int // invalidations that returned ErrPending
	// LastOutdated is how long after Redis's return a shopper's last outdated read began.
	LastOutdated time.Duration

	// In the audit, which began at AuditedAfter from Redis's return, every
	// instance read every changed product.
	AuditedAfter         time.Duration
	Audited, Old, Failed int
}

func (a *Aftermath) String() string {
	var text string
	if a.Pending > 0 {
		text = sprintf("%d invalidations returned ErrPending. ", a.Pending)
	}
	if a.LastOutdated > 0 {
		text += sprintf("The last outdated read began %s after Redis returned. ", millis(a.LastOutdated))
	} else {
		text += "No read was outdated after Redis returned. "
	}
	return text + sprintf("At %s, every instance read every changed product: of %d reads, %d gave an old price and %d failed.",
		millis(a.AuditedAfter), a.Audited, a.Old, a.Failed)
}

// aftermath is called once the traffic has ended. It only reads, so it does
// nothing to help an invalidation on its way.
func (r *run) aftermath(ctx context.Context) *Aftermath {
	h := &r.history
	h.mu.Lock()
	defer h.mu.Unlock()
	a := &Aftermath{Pending: h.pending}
	for _, read := range h.reads {
		if lagBehind(read, h.changes[read.product]) > 0 {
			a.LastOutdated = max(a.LastOutdated, read.at.Sub(r.outage.ended))
		}
	}
	for limit := time.Now().Add(r.scale.timeout); ; {
		r.audit(ctx, h.changes, a)
		// Waiting can help only if something was promised for later.
		if a.Old == 0 || a.Pending == 0 || time.Now().After(limit) || !sleepUntil(ctx, time.Now().Add(Tick)) {
			return a
		}
	}
}

func (r *run) audit(ctx context.Context, changes map[int64][]sighting, a *Aftermath) {
	ctx, cancel := context.WithTimeout(ctx, r.scale.duration+r.scale.timeout)
	defer cancel()
	began := time.Now()
	var old, failed atomic.Int64
	var auditors sync.WaitGroup
	for i := range r.scale.instances {
		auditors.Go(func() {
			r.fleet.serve(i, func(c instance) {
				for id, made := range changes {
					if p, err := c.get(ctx, id); err != nil {
						failed.Add(1)
					} else if slices.ContainsFunc(made, func(change sighting) bool { return change.price > p.Price }) {
						old.Add(1)
					}
				}
			})
		})
	}
	auditors.Wait()
	a.AuditedAfter = began.Sub(r.outage.ended)
	a.Audited, a.Old, a.Failed = r.scale.instances*len(changes), int(old.Load()), int(failed.Load())
}
