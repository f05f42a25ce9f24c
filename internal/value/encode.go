package value

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

// cycleDepth is the depth from which the encoder looks for cycles. Most values
// are shallower, and pay nothing.
const cycleDepth = 8

type encoder struct {
	out   []byte
	limit int // on len(out)
	depth int
	path  visited
}

func (e *encoder) root(p *plan, addr unsafe.Pointer) *fault {
	e.limit = len(e.out) + maxEncoded
	f := e.value(p, addr)
	if f == nil && len(e.out) > e.limit {
		f = tooLarge()
	}
	e.path.release()
	return f
}

func tooLarge() *fault {
	return &fault{why: fmt.Sprintf("it takes more than %d MiB, with shared data counted at each use", maxEncoded>>20), limit: true}
}

func (e *encoder) value(p *plan, addr unsafe.Pointer) *fault {
	if len(e.out) > e.limit {
		return tooLarge()
	}
	if p.own != nil {
		return e.marshaled(p, addr)
	}
	if p.kind == kindStruct && p.noEncode == "" {
		return e.fields(p, addr) // saves a call for each row of a list
	}
	return e.structure(p, addr)
}

// marshaled encodes a type that has a marshaler, using it only if it must.
func (e *encoder) marshaled(p *plan, addr unsafe.Pointer) (f *fault) {
	var data []byte
	switch {
	case p.own.exact:
		data, f = p.marshal(addr)
	case p.ownEncode:
		data, f = p.marshalChecked(addr)
	default:
		if p.interned && !p.onlyDigits(addr) {
			if data, same := p.canonical(addr); same {
				e.inForm(p.own.form, data)
				return nil
			}
		}
		start := len(e.out)
		if f = e.structure(p, addr); f == nil || f.limit {
			return f
		}
		// An any holds something unusual. The marshaler may not have been written
		// with that in mind, so it must restore the value exactly.
		data, back, failed := p.roundTrip(addr)
		if failed != nil || !p.deepEqual(addr, back) {
			return f
		}
		e.out = e.out[:start]
		e.inForm(p.own.form, data)
		return nil
	}
	e.inForm(p.own.form, data)
	return f
}

func (e *encoder) inForm(f *form, data []byte) {
	if f == &textForm {
		e.text(string(data))
	} else {
		e.out = msgp.AppendBytes(e.out, data)
	}
}

func (e *encoder) structure(p *plan, addr unsafe.Pointer) *fault {
	if p.noEncode != "" {
		return p.fault(p.noEncode)
	}
	switch p.kind {
	case kindBool, kindInt, kindUint, kindFloat, kindComplex, kindString:
		e.out = p.appendScalar(e.out, addr)
	case kindTime:
		e.time(addr)
	case kindByteArray:
		e.out = append(msgp.AppendBytesHeader(e.out, uint32(p.len)), unsafe.Slice((*byte)(addr), p.len)...)
	case kindArray:
		return e.elements(p.elem, addr, p.len)
	case kindStruct:
		return e.fields(p, addr)
	case kindInterface:
		return e.boxed(p.dynamic(addr), addr)
	default:
		return e.reference(p, addr)
	}
	return nil
}

func (e *encoder) text(s string) { e.out = appendText(e.out, s) }

func (e *encoder) fields(p *plan, addr unsafe.Pointer) *fault {
	out := msgp.AppendMapHeader(e.out, uint32(len(p.fields)))
	for i := range p.fields {
		field := &p.fields[i]
		out = append(out, field.wireName...)
		if field.scalar() {
			out = field.appendScalar(out, unsafe.Add(addr, field.offset))
			continue
		}
		e.out = out
		if f := e.value(field.plan, unsafe.Add(addr, field.offset)); f != nil {
			return f.in("." + field.name)
		}
		out = e.out
	}
	e.out = out
	return nil
}

func (e *encoder) elements(elem *plan, first unsafe.Pointer, n int) *fault {
	out := msgp.AppendArrayHeader(e.out, uint32(n))
	i := 0
	for ; i < n && elem.scalar() && len(out) <= e.limit; i++ {
		out = elem.appendScalar(out, elem.index(first, i))
	}
	for e.out = out; i < n; i++ {
		if f := e.value(elem, elem.index(first, i)); f != nil {
			return f.in(stepElem)
		}
	}
	return nil
}

// reference encodes a pointer, slice or map. Each starts with its target's address.
func (e *encoder) reference(p *plan, addr unsafe.Pointer) (f *fault) {
	r := ref{addr: *(*unsafe.Pointer)(addr), plan: p}
	if r.addr == nil {
		e.out = msgp.AppendNil(e.out)
		return nil
	}
	if p.kind == kindSlice || p.kind == kindBytes {
		if r.len = (*sliceHeader)(addr).len; r.len > maxEncoded {
			return tooLarge()
		}
	}
	if e.depth >= maxDepth {
		return tooDeep()
	}
	track := p.cyclic && e.depth >= cycleDepth
	if track && !e.path.first(r) {
		return &fault{why: "it refers back to itself", limit: true}
	}
	e.depth++
	switch p.kind {
	case kindBytes:
		e.out = msgp.AppendBytes(e.out, *(*[]byte)(addr))
	case kindSlice:
		f = e.elements(p.elem, r.addr, r.len)
	case kindMap:
		f = e.entries(p, addr)
	default:
		if p.elem.nilable() {
			e.out = msgp.AppendArrayHeader(e.out, 1) // tells a pointer to nil from nil
		}
		f = e.value(p.elem, r.addr)
	}
	e.depth--
	if track {
		delete(e.path.refs, r)
	}
	return f
}

func (e *encoder) entries(p *plan, addr unsafe.Pointer) *fault {
	m := p.mapAt(addr)
	e.out = msgp.AppendMapHeader(e.out, uint32(m.Len()))
	if p.isStringMap() {
		for k, v := range *(*map[string]string)(addr) {
			if len(e.out) > e.limit {
				return tooLarge()
			}
			e.text(k)
			e.text(v)
		}
		return nil
	}
	return p.eachEntry(m, func(en *entry) *fault {
		if f := e.key(p.key, en); f != nil {
			return f.in(stepKey)
		}
		return e.value(p.elem, en.elemAddr).in(stepElem)
	})
}

// key fails if the key would come back as one that == tells from the original.
func (e *encoder) key(p *plan, en *entry) *fault {
	start := len(e.out)
	if f := e.value(p, en.keyAddr); f != nil || !p.fragile {
		return f
	}
	back := p.alloc(1)
	d := newDecoder(e.out[start:])
	d.keepFrom = math.MaxInt
	if f := d.value(p, back); f != nil || sameKey(en.key, p.at(back)) {
		return f
	}
	return p.fault("would come back as a different key; use no pointers in keys, and call UTC on times")
}
