package format

import "strings"

// A message is "1 verb origin cache body". A verb that is not known here clears its cache's copies.
const (
	messageVersion = "1"

	VerbDrop  = "drop"  // the body is keys, separated by spaces
	VerbTags  = "tags"  // the body is tags, separated by spaces
	VerbWake  = "wake"  // the body is one key
	VerbClear = "clear" // the body is empty

	// These enclose an invalidation that takes several steps on a cluster. The body names it.
	VerbBegin = "begin"
	VerbEnd   = "end"
)

// Message is what a process publishes on the channel for events.
type Message struct {
	Verb, Origin, Cache, Body string
}

func (m Message) String() string {
	return messageVersion + " " + m.Verb + " " + m.Origin + " " + m.Cache + " " + m.Body
}

// ParseMessage is the inverse of String.
func ParseMessage(text string) (Message, bool) {
	var version string
	var m Message
	ok := CutFields(text, &version, &m.Verb, &m.Origin, &m.Cache, &m.Body)
	return m, ok && version == messageVersion
}

// CutFields splits text at spaces into the given fields; the last takes all that is left.
func CutFields(text string, fields ...*string) bool {
	last := len(fields) - 1
	for _, field := range fields[:last] {
		var found bool
		if *field, text, found = strings.Cut(text, " "); !found {
			return false
		}
	}
	*fields[last] = text
	return true
}
