package value

import (
	"math/bits"
	"reflect"
	"slices"
	"unsafe"
)

// trackSize is the size from which a target is counted once however often it
// is referred to. For smaller ones, noting them would cost more than it corrects.
const trackSize = 512

// Sizer returns a function that estimates the heap bytes held behind a V, not
// counting the V itself, or nil if that is always zero. It accepts every type.
func Sizer[V any]() func(V) int64 {
	p := planFor(reflect.TypeFor[V]())
	if p.heapless {
		return nil
	}
	return func(v V) int64 {
		s := sizer{root: p}
		s.walk(p, unsafe.Pointer(&v))
		for i := 0; i < len(s.later); i++ {
			s.target(s.later[i])
		}
		s.seen.release()
		return s.bytes
	}
}

type sizer struct {
	root  *plan
	seen  visited
	later []ref // put off to keep the stack shallow
	depth int
	bytes int64
}

func (s *sizer) walk(p *plan, addr unsafe.Pointer) {
	switch p.kind {
	case kindString:
		s.text(*(*string)(addr))
	case kindStruct:
		// What another object hides behind a lock, as a *sql.DB does, is not
		// this value's, and may be changing.
		private := p.guarded && p != s.root && p != s.root.elem
		for i := range p.held {
			if f := &p.held[i]; f.exported || !private {
				s.walk(f.plan, unsafe.Add(addr, f.offset))
			}
		}
	case kindArray:
		s.elements(p.elem, addr, p.len)
	case kindBytes, kindSlice:
		h := (*sliceHeader)(addr)
		s.reference(ref{h.data, p, h.len}, p.elem.blockSize(h.cap))
	case kindPointer:
		s.reference(ref{*(*unsafe.Pointer)(addr), p, 1}, p.elem.blockSize(1))
	case kindMap:
		s.reference(ref{addr: *(*unsafe.Pointer)(addr), plan: p}, p.mapSize(p.mapAt(addr).Len()))
	case kindInterface:
		if held := p.dynamic(addr); held != nil && held.direct {
			s.walk(held, held.inside(addr))
		} else if held != nil {
			s.reference(ref{(*ifaceHeader)(addr).data, held.boxPlan(), 1}, held.blockSize(1))
		}
	default:
	}
}

func (s *sizer) text(t string) {
	if len(t) < trackSize || s.seen.first(ref{addr: unsafe.Pointer(unsafe.StringData(t)), len: len(t)}) {
		s.bytes += allocated(len(t), false)
	}
}

func (s *sizer) elements(elem *plan, first unsafe.Pointer, n int) {
	for i := 0; i < n && !elem.heapless; i++ {
		s.walk(elem, elem.index(first, i))
	}
}

func (s *sizer) reference(r ref, size int64) {
	if r.addr == nil {
		return
	}
	if (r.plan.cyclic || size >= trackSize || s.bytes > trackAfter) && !s.seen.first(r) {
		return
	}
	s.bytes += size
	if s.depth >= maxDepth {
		s.later = append(s.later, r)
		return
	}
	s.depth++
	s.target(r)
	s.depth--
}

// target counts what the target of r holds in turn.
func (s *sizer) target(r ref) {
	switch p := r.plan; {
	case p.kind != kindMap:
		s.elements(p.elem, r.addr, r.len)
	case p.isStringMap():
		for k, v := range pack(p.typeWord, r.addr).(map[string]string) {
			s.text(k)
			s.text(v)
		}
	case !p.key.heapless || !p.elem.heapless:
		p.eachEntry(reflect.ValueOf(pack(p.typeWord, r.addr)), func(e *entry) *fault {
			s.walk(p.key, e.keyAddr)
			s.walk(p.elem, e.elemAddr)
			return nil
		})
	}
}

// blockSize returns the bytes allocated for n values of p's type.
func (p *plan) blockSize(n int) int64 { return allocated(n*int(p.size), p.pointers) }

// mapSize returns the bytes allocated for a Swiss table of n entries.
func (p *plan) mapSize(n int) int64 {
	const (
		header      = 48
		groupSlots  = 8
		tableSlots  = 1024
		tableHeader = 40 // with its place in the directory
		maxInline   = 128
		word        = int(unsafe.Sizeof(uintptr(0)))
	)
	total := int64(header)
	if n == 0 {
		return total
	}
	slot, align, pointers := 0, 1, false
	for _, part := range [...]*plan{p.key, p.elem} {
		size, a := int(part.size), part.typ.Align()
		if size > maxInline {
			total += int64(n) * part.blockSize(1)
			size, a, pointers = word, word, true
		}
		slot += max(size, 1) // a struct's last field is padded if it is empty
		align, pointers = max(align, a), pointers || part.pointers
	}
	group := 8 + groupSlots*((slot+align-1)/align*align)
	if n <= groupSlots {
		return total + allocated(group, pointers)
	}
	slots := 1 << bits.Len(uint((n*8+6)/7-1)) // tables double, and are at most 7/8 full
	tables := max(slots/tableSlots, 1)
	return total + int64(tables)*(tableHeader+allocated(slots/tables/groupSlots*group, pointers))
}

const (
	maxSmall = 32 << 10
	pageSize = 8 << 10
)

// sizeClasses maps a size, in words of 8 bytes, to what the allocator gives
// for it. Growing a slice reveals that as its capacity.
var sizeClasses = func() (classes [maxSmall/8 + 1]uint16) {
	var block []byte
	for i := range classes {
		if i*8 > cap(block) {
			block = slices.Grow([]byte(nil), i*8)
		}
		classes[i] = uint16(cap(block))
	}
	return classes
}()

// allocated rounds a size up as the allocator does.
func allocated(size int, pointers bool) int64 {
	if pointers && size > 512 && size <= maxSmall-8 {
		size += 8 // a header names the type
	}
	switch {
	case size < 6 && !pointers:
		return int64(size) // packed with others
	case size <= maxSmall:
		return int64(sizeClasses[(size+7)/8])
	default:
		return (int64(size) + pageSize - 1) / pageSize * pageSize
	}
}
