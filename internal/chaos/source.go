//go:build unix

package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"

	"github.com/larder/larder/internal/history"
)

const (
	// keyCount is how many keys the workload uses in each cache. Items has as many again, built from the first.
	keyCount = 256
	tagCount = 32
	// logCapacity is room for some 50 million operations in each topology.
	logCapacity = 1 << 26
)

// tables is the source: a version for each key. It lives in a shared file, out of reach of any fault.
type tables struct {
	versions [cacheCount][2 * keyCount]atomic.Uint32
	// latest is the key that was last invalidated in each cache, where an old value is most likely to show.
	latest [cacheCount]atomic.Uint32
}

func (t *tables) row(c cacheID, key uint32) *atomic.Uint32 {
	return &t.versions[c][key%(2*keyCount)]
}

// world is what all processes of a run share.
type world struct {
	*tables
	log   *history.Log
	unmap func() error
}

func openWorld(dir string) (*world, error) {
	shared, unmap, err := history.Share[tables](filepath.Join(dir, "source"), 1)
	if err != nil {
		return nil, err
	}
	log, err := history.Open(dir, logCapacity)
	if err != nil {
		return nil, errors.Join(err, unmap())
	}
	return &world{&shared[0], log, unmap}, nil
}

func (w *world) close() error { return errors.Join(w.log.Close(), w.unmap()) }

// value is what every cache holds.
type value struct {
	Version  uint32
	At, Part history.Time
	Tag      uint8
	Payload  []byte
}

func newValue(c cacheID, key, version uint32, at history.Time) value {
	v := value{Version: version, At: at, Payload: payload(c, key, version)}
	if c == items {
		v.Tag = uint8(1 + (key+version/4)%tagCount) // It moves, so it is known only after the load.
	}
	return v
}

// payload names its cache, key and version. Now and then it is long enough to be compressed.
func payload(c cacheID, key, version uint32) []byte {
	text := fmt.Appendf(make([]byte, 0, 24), "%d:%d v%d;", c, key, version)
	if (key+version)%64 == 63 {
		return bytes.Repeat(text, 600)
	}
	return text
}

func exists(c cacheID, version uint32) bool { return c != items || version%8 != 7 }

// partOf returns the key of items that a value is built from.
func partOf(c cacheID, key uint32) (part uint32, ok bool) {
	return key % keyCount, c == pages || c == items && key >= keyCount
}
