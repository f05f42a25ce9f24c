package history

import (
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	plain = iota
	lenient
	noLoader
)

var rules = Rules{MaxLag: 100, Caches: []CacheRules{
	plain:    {Name: "plain", TTL: 1000, NotFoundTTL: 1000, StaleWhileRevalidate: 500, MaxLoads: 4},
	lenient:  {Name: "lenient", TTL: 1000, StaleIfError: 1000, MaxLoads: 1},
	noLoader: {Name: "set", TTL: 1000},
}}

type change func(*Event)

func gives(o Outcome) change { return func(e *Event) { e.Outcome = o } }
func at(t Time) change       { return func(e *Event) { e.At = t } }
func part(t Time) change     { return func(e *Event) { e.Part = t } }
func key(k uint32) change    { return func(e *Event) { e.Key = k } }
func tag(n uint8) change     { return func(e *Event) { e.Tag = n } }
func flags(f Flags) change   { return func(e *Event) { e.Flags = f } }

func ev(kind Kind, process uint16, start, end Time, changes ...change) Event {
	e := Event{Kind: kind, Process: process, Start: start, End: end}
	for _, change := range changes {
		change(&e)
	}
	return e
}

// old reads the value that every history below has loaded at 10.
func old(process uint16, start Time, changes ...change) Event {
	return ev(Get, process, start, start+1, append([]change{at(10)}, changes...)...)
}

func TestCheck(t *testing.T) {
	var (
		invalidated = ev(Invalidate, 1, 20, 30)
		owed        = ev(Invalidate, 1, 20, 30, gives(Pending))
		absent      = ev(Load, 1, 10, 11, at(10), gives(Absent))
		failed      = ev(Load, 1, 10, 11, gives(SourceFailed))
		load        = ev(Load, 1, 40, 50)
		calm        = ev(Calm, 0, 15, 900)
		late        = Time(2000).Add(slack)
	)
	for name, tc := range map[string]struct {
		cache  uint8
		events []Event
		want   Promise
	}{
		"own write":                     {plain, []Event{invalidated, old(1, 31)}, OwnWrites},
		"own write, pending":            {plain, []Event{owed, old(1, 31)}, OwnWrites},
		"own write, still running":      {plain, []Event{invalidated, old(1, 30)}, ""},
		"own write of another key":      {plain, []Event{ev(Invalidate, 1, 20, 30, key(1)), old(1, 500)}, ""},
		"loaded during the call":        {plain, []Event{ev(Invalidate, 1, 5, 30), old(1, 500)}, ""},
		"earlier call that ends later":  {plain, []Event{invalidated, ev(Invalidate, 1, 5, 40), old(1, 50)}, OwnWrites},
		"within MaxLag":                 {plain, []Event{invalidated, old(2, 130)}, ""},
		"past MaxLag":                   {plain, []Event{invalidated, old(2, 131)}, BoundedLag},
		"past MaxLag, revalidating":     {plain, []Event{invalidated, old(2, 131, flags(Stale))}, BoundedLag},
		"Sync":                          {plain, []Event{invalidated, ev(Sync, 2, 31, 40), old(2, 41)}, Synced},
		"Sync that began too early":     {plain, []Event{invalidated, ev(Sync, 2, 29, 40), old(2, 41)}, ""},
		"Sync that failed":              {plain, []Event{invalidated, ev(Sync, 2, 31, 40, gives(Failed)), old(2, 41)}, ""},
		"Sync elsewhere":                {plain, []Event{invalidated, ev(Sync, 3, 31, 40), old(2, 41)}, ""},
		"owed by a killed writer":       {plain, []Event{owed, ev(Delivered, 3, 40, 50), old(2, 900)}, ""},
		"owed and lost":                 {plain, []Event{owed, ev(Delivered, 1, 40, 50), old(2, 151)}, Delivery},
		"owed since the delivery":       {plain, []Event{owed, ev(Delivered, 1, 25, 50), old(2, 900)}, ""},
		"tag":                           {plain, []Event{ev(InvalidateTag, 1, 20, 30, tag(1)), old(2, 131, tag(1))}, BoundedLag},
		"another tag":                   {plain, []Event{ev(InvalidateTag, 1, 20, 30, tag(2)), old(2, 131, tag(1))}, ""},
		"Clear":                         {plain, []Event{ev(Clear, 1, 20, 30), old(2, 131)}, BoundedLag},
		"built from an old part":        {plain, []Event{ev(Invalidate, 1, 8, 9, part(5)), old(1, 20, part(4))}, OwnWrites},
		"built from a new part":         {plain, []Event{ev(Invalidate, 1, 8, 9, part(5)), old(1, 20, part(6))}, ""},
		"old absence":                   {plain, []Event{absent, invalidated, ev(Get, 1, 31, 32, gives(Absent))}, OwnWrites},
		"absence after a tag":           {plain, []Event{absent, ev(InvalidateTag, 1, 20, 30), ev(Get, 1, 31, 32, gives(Absent))}, OwnWrites},
		"absence loaded again":          {plain, []Event{absent, invalidated, ev(Load, 2, 32, 33, at(32), gives(Absent)), ev(Get, 1, 31, 34, gives(Absent))}, ""},
		"absence never loaded":          {plain, []Event{ev(Get, 1, 31, 32, gives(Absent))}, SameValue},
		"absence past its life":         {plain, []Event{absent, ev(Get, 1, late, late, gives(Absent))}, Expiry},
		"StaleIfError, lagging":         {lenient, []Event{invalidated, old(2, 131, flags(Stale))}, ""},
		"StaleIfError, not marked":      {lenient, []Event{invalidated, old(2, 131)}, BoundedLag},
		"StaleIfError, own write":       {lenient, []Event{invalidated, old(1, 31, flags(Stale))}, OwnWrites},
		"StaleIfError, Sync":            {lenient, []Event{invalidated, ev(Sync, 2, 31, 40), old(2, 41, flags(Stale))}, Synced},
		"Set after Set":                 {noLoader, []Event{ev(Set, 2, 10, 19, at(10)), ev(Set, 1, 20, 30, at(20)), old(1, 31)}, OwnWrites},
		"Sets that overlap":             {noLoader, []Event{ev(Set, 2, 10, 21, at(10)), ev(Set, 1, 20, 30, at(20)), old(1, 31)}, ""},
		"in the stale window":           {plain, []Event{old(1, 1512, flags(FromMemory|Stale))}, ""},
		"past the stale window":         {plain, []Event{old(1, 1513, flags(FromMemory|Stale))}, Expiry},
		"past TTL, not marked":          {plain, []Event{old(1, 1013, flags(FromMemory))}, Expiry},
		"another key's value":           {plain, []Event{old(1, 20, key(1))}, SameValue},
		"damaged":                       {plain, []Event{old(1, 20, gives(Damaged))}, SameValue},
		"failed read":                   {plain, []Event{ev(Get, 1, 20, 30, gives(Failed))}, NoFailure},
		"failed read, no loader":        {noLoader, []Event{ev(Get, 1, 20, 30, gives(Failed))}, ""},
		"failed read, no loader, calm":  {noLoader, []Event{calm, ev(Get, 1, 20, 30, gives(Failed))}, NoFailure},
		"miss with a loader":            {plain, []Event{ev(Get, 1, 20, 30, gives(Miss))}, NoFailure},
		"loader's error":                {plain, []Event{failed, ev(Get, 1, 5, 30, gives(SourceFailed))}, ""},
		"loader's error, cached":        {plain, []Event{failed, ev(Get, 1, late, late, gives(SourceFailed))}, NoFailure},
		"failed invalidation":           {plain, []Event{ev(Invalidate, 1, 20, 30, gives(Failed))}, NoFailure},
		"over MaxLoads":                 {lenient, []Event{load, ev(Load, 1, 49, 60, key(1))}, LoadCap},
		"loads in turn, or elsewhere":   {lenient, []Event{load, ev(Load, 1, 50, 60), ev(Load, 2, 45, 60)}, ""},
		"one batch":                     {lenient, []Event{load, ev(Load, 1, 40, 50, key(1), flags(SameBatch))}, ""},
		"four loads of a key":           {plain, []Event{load, load, load, load}, LoadsOfKey},
		"two loads in a calm":           {plain, []Event{calm, load, ev(Load, 2, 60, 70)}, OneLoad},
		"two loads and an invalidation": {plain, []Event{calm, invalidated, load, ev(Load, 2, 60, 70)}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			events := append([]Event{ev(Accept, 1, 12, 12, at(10)), {}}, tc.events...)
			for i := range events {
				events[i].Cache = tc.cache
			}
			for range 2 { // The order of the record must not matter.
				report := Check(History{Events: events}, rules)
				var got Promise
				for promise := range report.Broken {
					got += promise
				}
				if got != tc.want || (report.Err() == nil) != (tc.want == "") {
					t.Fatalf("broken: %q, want %q\n%v", got, tc.want, report.Err())
				}
				slices.Reverse(events)
			}
		})
	}
}

func TestViolationIsToldAsATimeline(t *testing.T) {
	const ms = Time(time.Millisecond)
	report := Check(History{
		Events: []Event{
			ev(Load, 2, ms, 2*ms, at(ms)), ev(Accept, 2, 2*ms, 2*ms, at(ms)), ev(Load, 2, ms, 2*ms, key(1)),
			ev(Invalidate, 1, 4*ms, 5*ms), ev(Get, 2, 9*ms, 10*ms, at(ms), flags(FromMemory)),
		},
		Notes: []Note{{3 * ms, "cut p2"}},
	}, Rules{MaxLag: time.Millisecond, Caches: []CacheRules{{Name: "c", TTL: time.Second, MaxLoads: 2}}})
	want := `
       -8.000      -7.000  p2 load c:0: ok, v0 from -8.000
       -6.000              -- cut p2
>      -5.000      -4.000  p1 Invalidate c:0: ok
!      +0.000      +1.000  p2 Get c:0: ok, v0 from -8.000, memory
`
	if err := report.Err(); err == nil || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got:\n%v\nwant it to end with:%s", err, want)
	}
}
