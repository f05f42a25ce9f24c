package value

import (
	"maps"
	"reflect"
	"unsafe"
)

// trackAfter is how many bytes a copy or an estimate covers before it notes
// every reference, so that data shared many times over is not multiplied.
const trackAfter = 4 << 20

// Copier returns a function that copies a V deeply, or nil if assignment
// already does. It fails if the type alone shows that V cannot be copied.
func Copier[V any]() (func(V) (V, error), error) {
	p := planFor(reflect.TypeFor[V]())
	f := p.check(copying)
	if p.message {
		f = p.fault(messageByValue)
	}
	if f != nil {
		return nil, f.copyError(p.typ)
	}
	if p.flat {
		return nil, nil
	}
	return func(v V) (V, error) {
		var c copier
		f := c.detach(p, unsafe.Pointer(&v))
		c.copies.release()
		if f != nil {
			var zero V
			return zero, f.copyError(p.typ)
		}
		return v, nil
	}, nil
}

type copier struct {
	copies visited
	depth  int
	bytes  uintptr
}

// detach turns the shallow copy at addr into a deep one.
func (c *copier) detach(p *plan, addr unsafe.Pointer) *fault {
	switch {
	case p.flat:
		return nil
	case p.noCopy != "":
		return p.fault(p.noCopy)
	case p.interned && !p.onlyDigits(addr):
		if _, same := p.canonical(p.snapshot(addr)); same {
			return nil
		}
	}
	switch p.kind {
	case kindStruct:
		if p.message {
			return p.fault(messageByValue)
		}
		return c.fields(p, addr)
	case kindArray:
		return c.elements(p.elem, addr, p.len)
	case kindInterface:
		return c.boxed(p.dynamic(addr), addr)
	default:
		return c.reference(p, addr)
	}
}

func (c *copier) fields(p *plan, addr unsafe.Pointer) *fault {
	for i := range p.deep {
		field := &p.deep[i]
		if f := c.detach(field.plan, unsafe.Add(addr, field.offset)); f != nil {
			return f.in("." + field.name)
		}
	}
	return nil
}

func (c *copier) elements(elem *plan, first unsafe.Pointer, n int) *fault {
	for i := 0; i < n && !elem.flat; i++ {
		if f := c.detach(elem, elem.index(first, i)); f != nil {
			return f.in(stepElem)
		}
	}
	return nil
}

// boxed detaches the interface at addr, which holds a value of p's type.
func (c *copier) boxed(p *plan, addr unsafe.Pointer) *fault {
	if p == nil || p.flat {
		return nil // nothing can change a value inside an interface
	}
	if p.wrapper && unchanging(pack(p.typeWord, (*ifaceHeader)(addr).data).(error)) {
		return nil
	}
	if p.direct {
		return c.detach(p, p.inside(addr))
	}
	// A box is a pointer to its value, and can be shared or nested like one.
	return c.reference(p.boxPlan(), unsafe.Pointer(&(*ifaceHeader)(addr).data))
}

// reference detaches a pointer, slice or map. Each starts with its target's address.
func (c *copier) reference(p *plan, addr unsafe.Pointer) (f *fault) {
	target := (*unsafe.Pointer)(addr)
	if *target == nil || p.kind == kindPointer && p.elem.size == 0 {
		return nil
	}
	r := ref{addr: *target, plan: p}
	if p.kind == kindSlice || p.kind == kindBytes {
		s := (*sliceHeader)(addr)
		r.len, s.cap = s.len, s.len
	}
	track := p.cyclic || c.bytes > trackAfter
	if track {
		if done, ok := c.copies.refs[r]; ok {
			*target = done
			return nil
		}
	}
	if c.depth++; c.depth > maxDepth {
		return tooDeep()
	}
	// The copy is noted before it is filled, so that a cycle finds it.
	place := func(to unsafe.Pointer, n int) {
		*target = to
		c.bytes += uintptr(n) * max(p.elem.size, 1)
		if track {
			c.copies.add(r, to)
		}
	}
	switch {
	case p.kind == kindPointer:
		place(p.elem.alloc(1), 1)
		f = c.pointee(p.elem, *target, r.addr)
	case p.isStringMap():
		m := maps.Clone(*(*map[string]string)(addr))
		place(unpack(m).data, len(m))
	case p.kind == kindMap:
		src := p.mapAt(addr)
		dst := reflect.MakeMapWithSize(p.typ, src.Len())
		place(dst.UnsafePointer(), src.Len())
		f = c.entries(p, dst, src)
	default:
		place(p.duplicate(sliceHeader{r.addr, r.len, r.len}).data, r.len)
		f = c.elements(p.elem, *target, r.len)
	}
	c.depth--
	return f
}

func (c *copier) pointee(p *plan, dst, src unsafe.Pointer) *fault {
	if !p.message || p.noCopy != "" {
		p.assign(dst, src)
		return c.detach(p, dst)
	}
	// Field by field, because others may be writing the message's caches.
	for _, f := range p.fields {
		f.assign(unsafe.Add(dst, f.offset), unsafe.Add(src, f.offset))
	}
	return c.fields(p, dst)
}

func (c *copier) entries(p *plan, dst, src reflect.Value) *fault {
	return p.eachEntry(src, func(e *entry) *fault {
		if f := c.key(p.key, e); f != nil {
			return f.in(stepKey)
		}
		if f := c.detach(p.elem, e.elemAddr); f != nil {
			return f.in(stepElem)
		}
		dst.SetMapIndex(e.key, e.elem)
		return nil
	})
}

// key fails if a copy of the key would not find the entry, as with a pointer.
func (c *copier) key(p *plan, e *entry) *fault {
	if p.flat {
		return nil
	}
	was := p.snapshot(e.keyAddr)
	if f := c.detach(p, e.keyAddr); f != nil || sameKey(p.at(was), e.key) {
		return f
	}
	return p.fault("holds a pointer, so a copy would be a different key")
}

// sameKey reports whether got finds the entry that was did. A NaN finds none.
func sameKey(was, got reflect.Value) bool {
	self := was
	return was.Equal(got) || !was.Equal(self)
}
