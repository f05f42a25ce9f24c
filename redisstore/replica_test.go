package redisstore

import (
	"testing"
	"time"
)

// lagBehind makes the source a replica that shows a write of the key only after lag.
func (f *fleet) lagBehind(key string, lag time.Duration) {
	f.write(key, "caught up")
	f.mu.Lock()
	defer f.mu.Unlock()
	f.laggingUntil = time.Now().Add(lag)
}

func (p *process) read(key string) {
	p.t.Helper()
	_, err := p.startGet(key).result()
	check(p.t, err)
}

func TestValueFromALaggingReplicaLivesOnlyUntilTheBound(t *testing.T) {
	const lag = 300 * time.Millisecond
	for _, link := range []string{"up", "deaf"} {
		t.Run(link, func(t *testing.T) {
			f := newFleet(t)
			a, writer := f.start(func(o *options) { o.ReplicaLag = lag }), f.start()
			time.Sleep(lag)
			f.lagBehind("k", lag)
			if link == "deaf" {
				a.deafen()
			}
			writer.invalidate("k")
			a.read("k")
			time.Sleep(lag)
			f.start().wantGet("k", "caught up")
			a.wantGet("k", "caught up")
		})
	}
}

func TestPageBuiltFromALaggingReplicasValueLivesNoLonger(t *testing.T) {
	const lag = 300 * time.Millisecond
	for _, from := range []string{"the source", "Redis", "memory"} {
		t.Run(from, func(t *testing.T) {
			f := newFleet(t)
			all := f.startMany(2, func(o *options) { o.ReplicaLag = lag })
			pages := all[0].pages()
			f.lagBehind("k", lag)
			all[1].invalidate("k")
			all[0].sync()
			if reader := map[string]*process{"Redis": all[1], "memory": all[0]}[from]; reader != nil {
				reader.read("k")
			}
			pages.read("k")
			time.Sleep(2 * lag)
			pages.wantGet("k", "page of caught up")
		})
	}
}
