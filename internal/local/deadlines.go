package local

import (
	"slices"

	"github.com/larder/larder/internal/clock"
)

const bucketsPerGroup = 2

// deadlines finds a table's expired entries without a scan. It is a binary tree, rooted at
// index 1. A leaf is no later than any expiry in its group of buckets, and every other node
// is the earlier of its children.
//
// It costs 2 bytes an entry, where a timer wheel's links cost 16. Removing an entry leaves
// it alone, at the price of at most one needless look at the group.
type deadlines []clock.Time

func newDeadlines(buckets int) deadlines {
	return slices.Repeat(deadlines{clock.Never}, 2*max(buckets/bucketsPerGroup, 1))
}

func (d deadlines) earliest() clock.Time { return d[1] }

// lower notes a new entry. Most expire after their neighbours, and stop at the leaf.
func (d deadlines) lower(bucket int, expires clock.Time) {
	for i := len(d)/2 + bucket/bucketsPerGroup; i > 0 && expires < d[i]; i /= 2 {
		d[i] = expires
	}
}

func (d deadlines) earliestGroup() int {
	i := 1
	for i < len(d)/2 {
		if i *= 2; d[i+1] < d[i] {
			i++
		}
	}
	return i - len(d)/2
}

func (d deadlines) set(group int, earliest clock.Time) {
	i := len(d)/2 + group
	for d[i] = earliest; i > 1; i /= 2 {
		d[i/2] = min(d[i], d[i^1])
	}
}
