package local

import "slices"

// Hottest returns up to n keys, from the most popular down. It locks one shard at a time.
func (t *Tier[K, T]) Hottest(n int) []K {
	var byRank [2 * (maxCount + 1)][]K
	l := t.layout.Load()
	for i := range l.shards {
		s := t.lock(l, i)
		if s == nil {
			break // The tier was cleared or regrouped, and part of a list will do.
		}
		for e := range s.policy.all {
			if rank := min(s.policy.rank(e), len(byRank)-1); len(byRank[rank]) < n {
				byRank[rank] = append(byRank[rank], e.Key)
			}
		}
		s.mu.Unlock()
	}
	slices.Reverse(byRank[:])
	keys := slices.Concat(byRank[:]...)
	return keys[:min(n, len(keys))]
}

func (p *policy[K, T]) rank(e *Entry[K, T]) int {
	switch p.scale.policy {
	case TinyLFU:
		return int(p.sketch.estimate(e.hash) + e.hits())
	case LFU:
		return int(e.frequency())
	default:
		return int(e.hits())
	}
}
