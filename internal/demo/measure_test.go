package demo

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func ms(n int) time.Time { return time.Unix(0, 0).Add(time.Duration(n) * time.Millisecond) }

func TestOutdatedReads(t *testing.T) {
	for _, c := range []struct {
		name string
		read sighting
		lag  time.Duration
	}{
		{"began before the invalidation returned", sighting{1, 1000, ms(9)}, 0},
		{"gave the new price", sighting{1, 1001, ms(15)}, 0},
		{"gave a price whose change had not returned yet", sighting{1, 1002, ms(15)}, 0},
		{"another product", sighting{2, 1000, ms(50)}, 0},
		{"one change behind", sighting{1, 1001, ms(23)}, 3 * time.Millisecond},
		{"two behind counts from the first", sighting{1, 1000, ms(50)}, 40 * time.Millisecond},
	} {
		var h history
		h.addChange(sighting{1, 1002, ms(20)}, errors.New("pending"))
		h.addChange(sighting{1, 1001, ms(10)}, nil)
		h.addRead(c.read, nil)
		var got Result
		h.summarize(&got)
		if got.WorstLag != c.lag || (got.Outdated == 1) != (c.lag > 0) {
			t.Errorf("%s: %d outdated, by %v; want %v", c.name, got.Outdated, got.WorstLag, c.lag)
		}
	}
}

func TestAFailedReadIsCountedAndNotJudged(t *testing.T) {
	var h history
	h.addChange(sighting{1, 1001, ms(10)}, nil)
	h.addRead(sighting{1, 0, ms(20)}, errors.New("refused"))
	var got Result
	h.summarize(&got)
	if got.Reads != 1 || got.Failed != 1 || got.Outdated != 0 ||
		!slices.Equal(got.Notes, []string{"failed reads: 1; the first: refused"}) {
		t.Errorf("got %+v", got)
	}
}

func TestQueryPeaks(t *testing.T) {
	meter := queryMeter{start: ms(0)}
	meter.arrive(ms(10))
	meter.arrive(ms(210))
	meter.leave()
	meter.arrive(ms(220))
	meter.leave()
	meter.leave()
	meter.arrive(ms(299))
	var got Result
	meter.summarize(&got)
	if got.Queries != 4 || got.PeakRate != 30 || got.PeakAtOnce != 2 || !slices.Equal(got.Timeline, []int{1, 0, 3}) {
		t.Errorf("got %+v", got)
	}
}

// slowInstance serves one read every 10 ms.
type slowInstance struct {
	instance
	mu   sync.Mutex // guards free
	free time.Time
}

func (s *slowInstance) get(_ context.Context, id int64) (product, error) {
	s.mu.Lock()
	wait := max(0, time.Until(s.free)) + 10*time.Millisecond
	s.free = time.Now().Add(wait)
	s.mu.Unlock()
	time.Sleep(wait)
	return product{ID: id}, nil
}

func TestLatencyIncludesTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &run{scale: fullScale, script: &script{}}
		r.fleet.slots = []slot{{current: &member{instance: &slowInstance{}}}}
		r.script.spread(make([]request, 100), 100*time.Millisecond, (*run).shop)
		r.offer(t.Context(), time.Now())

		var got Result
		r.history.summarize(&got)
		// The 99th read is due at 98 ms and answered at 990 ms.
		if want := 892 * time.Millisecond; got.P99 != want {
			t.Errorf("p99 = %v, want %v", got.P99, want)
		}
	})
}
