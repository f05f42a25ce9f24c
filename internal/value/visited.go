package value

import (
	"sync"
	"unsafe"
)

// A ref identifies what a pointer, slice or map refers to.
type ref struct {
	addr unsafe.Pointer
	plan *plan
	len  int
}

// visited maps the refs met in one walk to their copies. Its zero value is
// empty and costs nothing.
type visited struct{ refs map[ref]unsafe.Pointer }

var visitedPool = sync.Pool{New: func() any { return map[ref]unsafe.Pointer{} }}

func (v *visited) add(r ref, to unsafe.Pointer) {
	if v.refs == nil {
		v.refs = visitedPool.Get().(map[ref]unsafe.Pointer)
	}
	v.refs[r] = to
}

// first adds r, and reports whether it is new.
func (v *visited) first(r ref) bool {
	n := len(v.refs)
	v.add(r, nil)
	return len(v.refs) > n
}

func (v *visited) release() {
	// Clearing a large map would slow the small values that come after it.
	if v.refs != nil && len(v.refs) <= 256 {
		clear(v.refs)
		visitedPool.Put(v.refs)
	}
}
