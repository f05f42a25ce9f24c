package value

import (
	"reflect"
	"sync"
	"unsafe"
)

// This file holds what the package assumes about Go's memory layout.

// sliceHeader is the layout of every slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// ifaceHeader is the layout of every interface value.
type ifaceHeader struct {
	typ, data unsafe.Pointer
}

func unpack(v any) ifaceHeader { return *(*ifaceHeader)(unsafe.Pointer(&v)) }

func pack(typ, data unsafe.Pointer) any {
	return *(*any)(unsafe.Pointer(&ifaceHeader{typ, data}))
}

// layout lets a plan reach reflection without looking a type up on each call.
type layout struct {
	typeWord, ptrWord, sliceWord unsafe.Pointer // T, *T and []T, as an interface names them

	direct  bool      // an interface holds the value itself, not its address
	methods bool      // an interface type with methods
	entries sync.Pool // of *entry, for a map
}

func layoutOf(t reflect.Type) layout {
	// A reflect.Type points to the same descriptor that an interface names.
	return layout{
		typeWord:  unpack(t).data,
		ptrWord:   unpack(reflect.PointerTo(t)).data,
		sliceWord: unpack(reflect.SliceOf(t)).data,
		direct:    t.Size() == unsafe.Sizeof(uintptr(0)) && unpack(reflect.Zero(t).Interface()).data == nil,
		methods:   t.Kind() == reflect.Interface && t.NumMethod() > 0,
	}
}

// at returns the value at an address, settable even if it is an unexported field.
func (p *plan) at(addr unsafe.Pointer) reflect.Value {
	return reflect.ValueOf(pack(p.ptrWord, addr)).Elem()
}

// mapAt is at for a map, and lets addr stay on its owner's stack.
func (p *plan) mapAt(addr unsafe.Pointer) reflect.Value {
	return reflect.ValueOf(pack(p.typeWord, *(*unsafe.Pointer)(addr)))
}

// dynamic returns the plan of what the interface at addr holds, or nil.
func (p *plan) dynamic(addr unsafe.Pointer) *plan {
	if (*ifaceHeader)(addr).typ == nil {
		return nil
	}
	if p.methods {
		// Converting to any reads only the concrete type, whatever the methods are.
		return planFor(reflect.TypeOf(*(*error)(addr)))
	}
	return planFor(reflect.TypeOf(*(*any)(addr)))
}

// inside returns the address of the value of p's type in the interface at addr.
func (p *plan) inside(addr unsafe.Pointer) unsafe.Pointer {
	if p.direct {
		return unsafe.Pointer(&(*ifaceHeader)(addr).data)
	}
	return (*ifaceHeader)(addr).data
}

// boxPlan returns the plan of a pointer to p's type.
func (p *plan) boxPlan() *plan { return planFor(reflect.TypeOf(pack(p.ptrWord, nil))) }

// alloc returns the address of n zero values of p's type. For n above 1, the
// type must be a string or free of pointers.
func (p *plan) alloc(n int) unsafe.Pointer {
	switch {
	case n == 0 || p.size == 0:
		return unsafe.Pointer(&noElements)
	case !p.pointers:
		// The allocator aligns a block to the largest power of two, up to a word,
		// that divides its size, and a type's size is a multiple of its alignment.
		return unsafe.Pointer(unsafe.SliceData(make([]byte, uintptr(n)*p.size)))
	case p.kind == kindString:
		return unsafe.Pointer(unsafe.SliceData(make([]string, n)))
	default:
		return reflect.New(p.typ).UnsafePointer()
	}
}

var noElements uint64

// makeSlice returns a zeroed slice of p's type.
func (p *plan) makeSlice(n int) sliceHeader {
	if n == 0 || !p.elem.pointers || p.elem.kind == kindString {
		return sliceHeader{p.elem.alloc(n), n, n}
	}
	// Unlike reflect.MakeSlice, Grow does not allocate a header too.
	var s sliceHeader
	p.at(unsafe.Pointer(&s)).Grow(n)
	return sliceHeader{s.data, n, n}
}

// duplicate returns a shallow copy of a slice of p's type.
func (p *plan) duplicate(src sliceHeader) sliceHeader {
	if !p.elem.pointers && src.len > 0 && p.elem.size > 0 {
		from := unsafe.Slice((*byte)(src.data), uintptr(src.len)*p.elem.size)
		to := make([]byte, len(from)) // with the copy next to it, this is not zeroed first
		copy(to, from)
		return sliceHeader{unsafe.Pointer(unsafe.SliceData(to)), src.len, src.len}
	}
	dst := p.makeSlice(src.len)
	if p.elem.kind == kindString {
		copy(unsafe.Slice((*string)(dst.data), dst.len), unsafe.Slice((*string)(src.data), src.len))
	} else {
		reflect.Copy(p.at(unsafe.Pointer(&dst)), p.at(unsafe.Pointer(&src)))
	}
	return dst
}

// assign copies a value shallowly, with the write barriers that its type needs.
func (p *plan) assign(dst, src unsafe.Pointer) {
	switch {
	case !p.pointers:
		copy(unsafe.Slice((*byte)(dst), p.size), unsafe.Slice((*byte)(src), p.size))
	case p.kind == kindString:
		*(*string)(dst) = *(*string)(src)
	default:
		// Unlike Value.Set, Copy lets both addresses stay on their owners' stacks.
		to, from := sliceHeader{dst, 1, 1}, sliceHeader{src, 1, 1}
		reflect.Copy(reflect.ValueOf(pack(p.sliceWord, unsafe.Pointer(&to))),
			reflect.ValueOf(pack(p.sliceWord, unsafe.Pointer(&from))))
	}
}

func hasPointers(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return t.Len() > 0 && hasPointers(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if hasPointers(f.Type) {
				return true
			}
		}
		return false
	default:
		return t.Kind() > reflect.Complex128
	}
}

// An entry is addressable room for one key and element, which a map does not offer.
type entry struct {
	key, elem         reflect.Value
	keyAddr, elemAddr unsafe.Pointer
}

func (p *plan) getEntry() *entry {
	if e, ok := p.entries.Get().(*entry); ok {
		return e
	}
	k, v := reflect.New(p.key.typ), reflect.New(p.elem.typ)
	return &entry{k.Elem(), v.Elem(), k.UnsafePointer(), v.UnsafePointer()}
}

func (e *entry) reset() {
	e.key.SetZero()
	e.elem.SetZero()
}

func (p *plan) putEntry(e *entry) {
	e.reset()
	p.entries.Put(e)
}

// eachEntry calls visit with each entry of a map of p's type, until one fails.
func (p *plan) eachEntry(m reflect.Value, visit func(*entry) *fault) *fault {
	e := p.getEntry()
	defer p.putEntry(e)
	for it := m.MapRange(); it.Next(); {
		e.key.SetIterKey(it)
		e.elem.SetIterValue(it)
		if f := visit(e); f != nil {
			return f
		}
	}
	return nil
}

var stringMapType = reflect.TypeFor[map[string]string]()

// isStringMap picks out the commonest map, which is handled without reflection.
func (p *plan) isStringMap() bool { return p.typ == stringMapType }
