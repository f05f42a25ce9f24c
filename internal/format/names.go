// Package format is what Larder keeps in Redis: the names of its records, their contents, and its messages.
// The caches and the operator's commands both go through it. docs/design.md describes the format.
package format

import "strconv"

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
