package value

import (
	"bytes"
	"reflect"
	"unsafe"
)

// marshalChecked is marshal with a check that nothing was hidden or masked.
func (p *plan) marshalChecked(addr unsafe.Pointer) ([]byte, *fault) {
	data, back, f := p.roundTrip(addr)
	if f != nil {
		return nil, f
	}
	c := comparer{owner: p}
	f = c.lost(p, addr, back)
	c.seen.release()
	return data, f
}

// A comparer finds what a marshaler did not restore. reflect.DeepEqual would
// name no field, and would object to funcs, NaNs and monotonic clock readings.
type comparer struct {
	owner *plan // whose marshaler is being checked
	seen  visited
	depth int
}

// lost compares the value at was with what came back at got.
func (c *comparer) lost(p *plan, was, got unsafe.Pointer) *fault {
	switch {
	case p.scalar(), p.kind == kindTime, p.own != nil && p.own.exact:
		var a, b encoder
		return c.unless(a.root(p, was) == nil && b.root(p, got) == nil && bytes.Equal(a.out, b.out))
	case p.kind == kindOpaque:
		return c.unless(isSyncState(p.typ) || p.at(was).IsZero() == p.at(got).IsZero())
	case p.kind == kindStruct:
		return c.fields(p, was, got)
	case p.kind == kindArray, p.kind == kindByteArray:
		return c.elements(p.elem, was, got, p.len)
	case p.kind == kindInterface:
		held := p.dynamic(was)
		if same := held == p.dynamic(got); !same || held == nil {
			return c.unless(same)
		}
		if held.direct {
			return c.lost(held, held.inside(was), held.inside(got))
		}
		// A box is a pointer to its value.
		return c.reference(held.boxPlan(), unsafe.Pointer(&(*ifaceHeader)(was).data), unsafe.Pointer(&(*ifaceHeader)(got).data))
	default:
		return c.reference(p, was, got)
	}
}

func (c *comparer) unless(kept bool) *fault {
	if kept {
		return nil
	}
	return &fault{why: c.owner.typ.String() + " needs its " + c.owner.own.name + ", which loses this"}
}

func (c *comparer) fields(p *plan, was, got unsafe.Pointer) (f *fault) {
	for _, field := range p.fields {
		a, b := unsafe.Add(was, field.offset), unsafe.Add(got, field.offset)
		switch {
		case isSyncState(field.typ), field.kind == kindPointer && isSyncState(field.elem.typ):
		case field.exported, !p.ownEncode, p.own.form == &textForm:
			f = c.lost(field.plan, a, b)
		default:
			// A binary form may rebuild its type's insides another way, so these
			// count only when dropped. Text is written for display, and may mask.
			f = c.unless(field.empty(a) || !field.at(b).IsZero())
		}
		if f != nil {
			return f.in("." + field.name)
		}
	}
	return nil
}

// empty reports whether the value at addr has nothing to lose.
func (p *plan) empty(addr unsafe.Pointer) bool {
	v := p.at(addr)
	return v.IsZero() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}

func (c *comparer) elements(elem *plan, was, got unsafe.Pointer, n int) *fault {
	if size := uintptr(n) * elem.size; !elem.pointers &&
		bytes.Equal(unsafe.Slice((*byte)(was), size), unsafe.Slice((*byte)(got), size)) {
		return nil
	}
	for i := range n {
		if f := c.lost(elem, elem.index(was, i), elem.index(got, i)); f != nil {
			return f.in(stepElem)
		}
	}
	return nil
}

// reference compares two pointers, slices or maps. Each starts with its target's address.
func (c *comparer) reference(p *plan, was, got unsafe.Pointer) *fault {
	a, b := *(*unsafe.Pointer)(was), *(*unsafe.Pointer)(got)
	if a == nil || b == nil {
		return c.unless(a == b)
	}
	n := 1
	if p.kind != kindPointer {
		if n = p.at(was).Len(); n != p.at(got).Len() {
			return c.unless(false)
		}
	}
	if p.cyclic && !c.seen.first(ref{a, p, n}) {
		return nil
	}
	if c.depth >= maxDepth {
		return tooDeep()
	}
	c.depth++
	defer func() { c.depth-- }()
	switch p.kind {
	case kindPointer:
		return c.lost(p.elem, a, b)
	case kindMap:
		return c.entries(p, p.mapAt(was), p.mapAt(got))
	default:
		return c.elements(p.elem, a, b, n)
	}
}

func (c *comparer) entries(p *plan, was, got reflect.Value) *fault {
	other := p.getEntry()
	defer p.putEntry(other)
	return p.eachEntry(was, func(e *entry) *fault {
		elem := got.MapIndex(e.key)
		if !elem.IsValid() {
			return c.unless(false).in(stepKey)
		}
		other.elem.Set(elem)
		return c.lost(p.elem, e.elemAddr, other.elemAddr).in(stepElem)
	})
}
