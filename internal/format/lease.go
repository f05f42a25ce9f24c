package format

import (
	"strconv"
	"strings"

	"github.com/larder/larder/internal/store"
)

const (
	// LeaseMillis is how long a dead holder blocks a key.
	LeaseMillis = 2000
	// SetEra stands for the era in a Set's lease, which is taken without reading first.
	SetEra = "set"
)

// ReadLease returns the lease if it stands, and otherwise its stamp, which a claim may override.
// It is Watched if its end will be announced to the store with the given id, or with none, to any.
func ReadLease(text, storeID string, at Moment) (lease store.Lease, void string) {
	var deadline, stamp, era, waiters string
	if !CutFields(text, &deadline, &stamp, &era, &waiters) {
		return lease, ""
	}
	// A deadline further off than any lease runs means that Redis's clock was set back.
	until, _ := strconv.ParseInt(deadline, 10, 64)
	left := until - at.Millis
	wellFormed := waiters != "" && !strings.ContainsAny(waiters, " \t\n\v\f\r")
	if wellFormed && left > 0 && left < 10*LeaseMillis && (era == at.Era || era == SetEra) {
		watched := waiters == "1" || waiters != "0" && strings.Contains(waiters, storeID)
		return store.Lease{Stamp: stamp, ForSet: era == SetEra, Watched: watched}, ""
	}
	return lease, stamp
}

// Outcome says why a lease ended with no fill.
type Outcome struct {
	Stamp, Era, Seq, Kind, Message string
}

// ParseOutcome reads an outcome's field.
func ParseOutcome(text string) (o Outcome, ok bool) {
	var deadline string
	ok = CutFields(text, &deadline, &o.Stamp, &o.Era, &o.Seq, &o.Kind, &o.Message)
	return o, ok
}

// ReadOutcome accepts only the outcome of the lease that was awaited: errors are shared, not cached.
func ReadOutcome(text, awaited string, at Moment) store.Outcome {
	o, ok := ParseOutcome(text)
	if !ok || o.Stamp != awaited || o.Era != at.Era ||
		o.Kind == string(store.Withdrawn) || o.Kind == string(store.NotFound) && o.Seq != strconv.FormatInt(at.Seq, 10) {
		return store.Outcome{}
	}
	return store.Outcome{Kind: store.OutcomeKind(o.Kind), Message: o.Message}
}
