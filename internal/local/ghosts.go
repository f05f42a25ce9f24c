package local

// ghosts remembers the keys that one part of the cache evicted last. It is a table with no
// probing, so a collision forgets a key early.
type ghosts struct {
	slots []ghost
	count uint32 // evictions so far
}

type ghost struct{ hash, number uint32 }

func newGhosts(depth int) ghosts { return ghosts{slots: make([]ghost, ceilPow2(depth))} }

func (g *ghosts) slot(hash uint32) *ghost { return &g.slots[hash&uint32(len(g.slots)-1)] }

func (g *ghosts) add(hash uint32) {
	g.count++
	*g.slot(hash) = ghost{hash, g.count}
}

// take forgets the key, and reports whether it was among the last depth evictions.
func (g *ghosts) take(hash uint32, depth int) bool {
	s := g.slot(hash)
	if s.hash != hash {
		return false
	}
	recent := g.count-s.number < uint32(depth)
	*s = ghost{}
	return recent
}
