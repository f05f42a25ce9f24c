package format

import (
	"cmp"
	"strconv"
	"strings"
)

// Node is a line of CLUSTER NODES, as heartbeats carry it.
type Node struct {
	ID      string
	Epoch   int64
	Ranges  [][2]int       // of slots, first and last
	Leaving map[int]string // slots that are being moved, to the node with this id
}

// ParseNode reads a line, and skips what it does not know.
func ParseNode(line string) Node {
	n := Node{Leaving: map[int]string{}}
	fields := strings.Fields(line)
	if len(fields) < 8 {
		return n
	}
	n.ID = fields[0]
	n.Epoch, _ = strconv.ParseInt(fields[6], 10, 64)
	slot := func(text string) (int, bool) {
		n, err := strconv.ParseUint(text, 10, 14)
		return int(n), err == nil
	}
	for _, field := range fields[8:] {
		from, to, moving := strings.Cut(strings.Trim(field, "[]"), "->-")
		if !moving {
			from, to, _ = strings.Cut(field, "-")
		}
		first, ok := slot(from)
		if last, ranged := slot(cmp.Or(to, from)); ok && moving {
			n.Leaving[first] = to
		} else if ok && ranged {
			n.Ranges = append(n.Ranges, [2]int{first, last})
		}
	}
	return n
}
