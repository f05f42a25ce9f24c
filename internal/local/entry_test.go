package local

import (
	"testing"

	"github.com/larder/larder/internal/clock"
)

func TestPartsOfAnEntrysStateAreIndependent(t *testing.T) {
	const until = clock.Time(100)
	for _, c := range []struct {
		size    int64
		expires clock.Time
	}{{0, until}, {0, until + 1}, {1 << 40, until}} {
		e := newEntry[int, int](c.size, 0, until, c.expires, 1)
		e.setState(segments-1, maxHits-1)
		e.Confirm(maxGen)
		e.noteHit()
		e.noteHit()
		if e.segment() != segments-1 || e.hits() != maxHits {
			t.Errorf("%+v: segment %d with %d hits", c, e.segment(), e.hits())
		}
		e.setState(0, 0)
		if gen := e.state.Load() >> genShift; gen != maxGen || e.Expires() != c.expires || e.size() < c.size {
			t.Errorf("%+v: generation %d, expires %d, size %d", c, gen, e.Expires(), e.size())
		}
	}
}
