package redisstore

import "strings"

// A message is "1 verb origin cache body". A verb that is not known here clears its cache's copies.
const (
	messageVersion = "1"

	verbDrop  = "drop"  // the body is keys, separated by spaces
	verbTags  = "tags"  // the body is tags, separated by spaces
	verbWake  = "wake"  // the body is one key
	verbClear = "clear" // the body is empty

	// These enclose an invalidation that takes several steps on a cluster. The body names it.
	verbBegin = "begin"
	verbEnd   = "end"
)

type message struct {
	verb, origin, cache, body string
}

func (m message) String() string {
	return messageVersion + " " + m.verb + " " + m.origin + " " + m.cache + " " + m.body
}

func parseMessage(text string) (message, bool) {
	var version string
	var m message
	ok := cutFields(text, &version, &m.verb, &m.origin, &m.cache, &m.body)
	return m, ok && version == messageVersion
}

// cutFields splits text at spaces into the given fields; the last takes all that is left.
func cutFields(text string, fields ...*string) bool {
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
