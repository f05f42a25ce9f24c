package operator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

const (
	// maxFields is far more than the schemas of any rollout need.
	maxFields = 256
	// unpackLimit admits the largest encoding that the default codec writes, 256 MiB.
	unpackLimit = 256<<20/format.MaxExpansion + 1
)

// State says what a cache does with an entry.
type State string

// The states of an entry.
const (
	Fresh   State = "fresh"
	Stale   State = "stale" // past its TTL, and within a stale window
	Expired State = "expired"
	Void    State = "void"
	Empty   State = "empty" // there is only a lease or an outcome
)

// Inspection is all that Redis holds for a key.
type Inspection struct {
	Key    string    `json:"key"`
	Fields []Text    `json:"fields"`
	Server string    `json:"server"`
	Now    time.Time `json:"now"` // on Redis's clock, as all times here are
	// Entries has one for each schema.
	Entries      []Entry  `json:"entries"`
	UnknownCache bool     `json:"unknown_cache"`
	Notes        []string `json:"notes,omitempty"`
}

// Entry is one schema's part of a key's hash.
type Entry struct {
	Schema Text  `json:"schema"`
	State  State `json:"state"`
	// Reason says why it is void, or when it would be.
	Reason string `json:"reason,omitempty"`
	*Stored
	Lease   *Lease   `json:"lease,omitempty"`
	Outcome *Outcome `json:"outcome,omitempty"`
}

// Stored is a value and its header.
type Stored struct {
	Loaded    time.Time `json:"loaded"`
	Expires   time.Time `json:"expires"`
	KeepUntil time.Time `json:"keep_until"`
	// The times that are left turn negative once they have run out.
	AgeMillis   int64 `json:"age_ms"`
	FreshMillis int64 `json:"fresh_for_ms"`
	KeptMillis  int64 `json:"kept_for_ms"`
	TookMicros  int64 `json:"load_took_us"`

	StoredBytes  int    `json:"stored_bytes"`
	DecodedBytes int    `json:"decoded_bytes"`
	Absent       bool   `json:"absent"`
	Provisional  bool   `json:"provisional"`
	Tags         []Tag  `json:"tags"`
	Value        *Value `json:"value,omitempty"`
}

// Lease is a process's right to fill the key.
type Lease struct {
	Stamp   Text `json:"stamp"`
	Held    bool `json:"held"`
	ForSet  bool `json:"for_set"`
	Watched bool `json:"watched"`
}

// Outcome says why the last lease ended with no fill.
type Outcome struct {
	Kind    Text `json:"kind"`
	Message Text `json:"message"`
}

// Inspect reads a key, and judges its entries as a cache would. It runs no script, because those write.
// limit bounds the bytes shown of each value.
func (c *Conn) Inspect(ctx context.Context, key Key, limit int) (*Inspection, error) {
	report := &Inspection{Key: PrintKey(key.Record), Entries: []Entry{}}
	for _, field := range key.Fields {
		report.Fields = append(report.Fields, Text(field))
	}
	hash, err := c.readHash(ctx, key.Record)
	if redis.HasErrorPrefix(err, "WRONGTYPE") {
		report.Notes = append(report.Notes, "Something other than a hash is at this key. The next load replaces it.")
	} else if err != nil {
		return nil, fmt.Errorf("read %s: %w", ShellKey(key.Record), err)
	}
	owner, err := c.seatOf(ctx, key.Record)
	if err != nil {
		return nil, err
	}
	at, err := c.standingOf(ctx, key.Cache, owner)
	if err != nil {
		return nil, err
	}
	report.Server, report.Now = owner.name, time.UnixMilli(at.Millis).UTC()
	if _, moving := owner.node.Leaving[format.SlotOf(key.Record)]; moving {
		report.Notes = append(report.Notes, "The key's slot is being moved. If the key has gone ahead, its entries are judged by the wrong server's era.")
	}

	schemas := map[string]bool{}
	for field := range hash {
		switch kind := field[:min(len(field), len(format.HeaderField))]; kind {
		case format.HeaderField, format.LeaseField, format.OutcomeField:
			schemas[field[len(kind):]] = true
		}
	}
	for _, schema := range slices.Sorted(maps.Keys(schemas)) {
		entry, err := at.judge(ctx, hash, schema, limit)
		if err != nil {
			return nil, err
		}
		report.Entries = append(report.Entries, entry)
	}

	if len(report.Entries) == 0 {
		seen := c.look(ctx, key.Cache)
		report.UnknownCache, report.Notes = seen.unknown, append(report.Notes, seen.notes...)
		key.Other = cmp.Or(key.Other, c.heldSpelling(ctx, key))
	}
	if key.Other != "" {
		report.Notes = append(report.Notes, "If you meant another key, try: larder inspect "+ShellKey(key.Other))
	}
	return report, nil
}

// readHash uses only commands that a cache's own user has.
func (c *Conn) readHash(ctx context.Context, record string) (map[string]string, error) {
	if n, err := c.Client.HLen(ctx, record).Result(); err != nil {
		return nil, err
	} else if n > maxFields {
		return nil, fmt.Errorf("it has %d fields, so it is not one of Larder's", n)
	}
	fields, err := c.Client.HKeys(ctx, record).Result()
	if err != nil || len(fields) == 0 {
		return nil, err
	}
	// A fill may come between the two commands. The second takes whole entries, in one instant.
	for _, field := range fields {
		schema := field[min(len(field), len(format.HeaderField)):]
		fields = append(fields, format.HeaderField+schema, format.ValueField+schema, format.LeaseField+schema, format.OutcomeField+schema)
	}
	slices.Sort(fields)
	fields = slices.Compact(fields)
	values, err := c.Client.HMGet(ctx, record, fields...).Result()
	hash := map[string]string{}
	for i, value := range values {
		if text, ok := value.(string); ok {
			hash[fields[i]] = text
		}
	}
	return hash, err
}

func (s standing) judge(ctx context.Context, hash map[string]string, schema string, limit int) (Entry, error) {
	e := Entry{Schema: Text(schema), State: Empty}
	if lease, void := format.ReadLease(hash[format.LeaseField+schema], "", s.Moment); lease != (store.Lease{}) || void != "" {
		e.Lease = &Lease{Text(cmp.Or(lease.Stamp, void)), void == "", lease.ForSet, lease.Watched}
	}
	if o, ok := format.ParseOutcome(hash[format.OutcomeField+schema]); ok {
		e.Outcome = &Outcome{Text(o.Kind), Text(o.Message)}
	}
	text, value := hash[format.HeaderField+schema], hash[format.ValueField+schema]
	if text == "" {
		return e, nil
	}
	h, ok := format.ParseHeader(text)
	if !ok {
		e.State, e.Reason = Void, "its header is damaged, or from a later release"
		return e, nil
	}
	tags, err := s.tags(ctx, h)
	if err != nil {
		return e, err
	}
	e.Stored = &Stored{
		Loaded: time.UnixMilli(h.Loaded).UTC(), Expires: time.UnixMilli(h.Expires).UTC(), KeepUntil: time.UnixMilli(h.KeepUntil).UTC(),
		AgeMillis: s.Millis - h.Loaded, FreshMillis: h.Expires - s.Millis, KeptMillis: h.KeepUntil - s.Millis, TookMicros: h.TookMicros,
		StoredBytes: len(value), Absent: h.Form == format.FormAbsent, Provisional: h.Provisional, Tags: tags,
	}
	unpacked, err := format.Unpack(h, value, unpackLimit, func(int64) clock.Time { return 0 })
	if err == nil && !e.Absent {
		e.DecodedBytes, e.Value = len(unpacked.Data), readValue(unpacked.Data, limit)
	}
	e.State, e.Reason = s.verdict(h, tags, err == nil)
	return e, nil
}

func (s standing) verdict(h format.Header, tags []Tag, intact bool) (state State, reason string) {
	switch {
	case s.ended != "":
		return Void, s.ended
	case s.Voids(h.Era, h.Seq, false):
		return Void, "it is from an earlier era: the cache was cleared, or the server's history changed"
	case s.Voids(h.Era, h.Seq, h.Form == format.FormAbsent):
		return Void, "a tag has been invalidated since, which voids every cached absence"
	case slices.ContainsFunc(tags, func(t Tag) bool { return t.State == "invalidated" }):
		return Void, "one of its tags has been invalidated since its load"
	case !intact:
		return Void, "its value fails the checksum, or cannot be decompressed"
	case h.KeepUntil <= s.Millis:
		return Expired, ""
	case s.Voids(h.Era, h.Seq, len(tags) == 0):
		// Only the schema's digest says whether the cache has tags.
		reason = "void if the cache has no Options.Tags, because a tag has been invalidated since"
	}
	if h.Expires <= s.Millis {
		return Stale, reason
	}
	return Fresh, reason
}
