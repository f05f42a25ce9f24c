// Package format is what Larder keeps in Redis: the names of its records, their contents, and its messages.
// The caches and the operator's commands both go through it. docs/format.md describes the format.
package format

import (
	"strconv"
	"strings"

	"github.com/larder/larder/internal/keys"
)

// The fields of an entry's hash are these, each followed by a schema.
const (
	HeaderField  = "h:"
	ValueField   = "v:"
	LeaseField   = "l:"
	OutcomeField = "o:"
)

// Names is a prefix, and gives the names under it. Keys and tags are given escaped.
// A home is one of HomeTags on a cluster, and empty elsewhere.
type Names string

// Entry names a key's hash.
func (n Names) Entry(cache, key string) string { return string(n) + ":" + cache + ":" + key }

// Era names a cache's record. It cannot collide with an entry, because no cache's name holds a '#'.
func (n Names) Era(cache, home string) string { return string(n) + ":" + cache + "#era" + home }

// Tag names a tag's record.
func (n Names) Tag(cache, home, tag string) string {
	return string(n) + ":" + cache + "#tag" + home + ":" + tag
}

// Hot names a cache's lists of hot keys.
func (n Names) Hot(cache string) string { return string(n) + ":" + cache + "#hot" }

// Events names the channel for a database's messages. Channels are shared by all of a server's databases.
func (n Names) Events(db int) string { return string(n) + ":#events:" + strconv.Itoa(db) }

// NodeEvents names the channel for the messages of a cluster's primary.
func (n Names) NodeEvents(id string) string { return string(n) + ":#events:@" + id }

// Heartbeat names one process's channel for heartbeats.
func (n Names) Heartbeat(id string) string { return string(n) + ":#heartbeat:" + id }

// All is the pattern that matches every name under the prefix.
func (n Names) All() string { return string(n) + ":*" }

// Record is the name of one of a cache's records, in parts.
type Record struct {
	Names Names
	Cache string
	// Key is an entry's escaped key, or else Kind is "era", "tag" or "hot".
	Key, Kind string
}

// ParseName is the inverse of Entry, Era, Tag and Hot.
func ParseName(name string) (r Record, ok bool) {
	prefix, rest, _ := strings.Cut(name, ":")
	end := strings.IndexAny(rest, ":#")
	if end < 0 || keys.CheckName(prefix) != nil || keys.CheckName(rest[:end]) != nil {
		return r, false
	}
	r = Record{Names: Names(prefix), Cache: rest[:end]}
	if rest[end] == ':' {
		r.Key = rest[end+1:]
		return r, true
	}
	r.Kind = rest[end+1 : min(len(rest), end+4)]
	return r, r.Kind == "era" || r.Kind == "tag" || r.Kind == "hot"
}
