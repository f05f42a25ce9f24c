package value

import (
	"math/bits"
	"reflect"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

type decoder struct {
	rest  []byte
	depth int
	// unclaimed is the input that no container has counted on yet. Comparing
	// with rest alone would let nested headers each claim the same bytes.
	unclaimed int
	// keepFrom is the length from which a string or byte slice is nearly all of
	// the input, and so can keep it without pinning memory that no estimate sees.
	keepFrom int

	// borrowed lists strings that still point into the input. They move
	// to one allocation together, which is much cheaper than one each.
	borrowed  [32]*string
	nBorrowed int
}

func newDecoder(data []byte) decoder {
	return decoder{rest: data, unclaimed: len(data), keepFrom: max(cap(data)-cap(data)/8, 1)}
}

func (p *plan) malformed() *fault { return p.fault("is not what the data holds") }

// read advances past one item, using one of msgp's functions.
func read[T any](d *decoder, parse func([]byte) (T, []byte, error)) (T, bool) {
	v, rest, err := parse(d.rest)
	if err == nil {
		d.rest = rest
	}
	return v, err == nil
}

// value decodes into the zero value at addr.
func (d *decoder) value(p *plan, addr unsafe.Pointer) *fault {
	if p.own != nil {
		if data, ok := d.raw(); ok {
			back, f := p.unmarshal(d.bytes(data))
			if f == nil {
				p.assign(addr, back)
			}
			return f
		} else if p.ownEncode {
			return p.malformed()
		}
	}
	ok := false
	switch p.kind {
	case kindBool, kindInt, kindUint, kindFloat, kindComplex, kindString:
		d.rest, ok = d.scalar(p, addr, d.rest)
	case kindTime:
		ok = d.time(addr)
	case kindByteArray:
		b, isRaw := d.raw()
		ok = isRaw && len(b) == p.len
		copy(unsafe.Slice((*byte)(addr), p.len), b)
	case kindArray:
		if d.array(p.len) {
			return d.elements(p.elem, addr, p.len)
		}
	case kindStruct:
		return d.fields(p, addr)
	case kindOpaque:
	default:
		return d.nilable(p, addr)
	}
	if !ok {
		return p.malformed()
	}
	return nil
}

// array reads the header of an array of exactly n elements.
func (d *decoder) array(n int) bool {
	got, ok := read(d, msgp.ReadArrayHeaderBytes)
	return ok && int(got) == n
}

// claim reports whether the input can hold n more values of the given encoded size.
func (d *decoder) claim(n uint32, size int) bool {
	if hi, total := bits.Mul64(uint64(n), uint64(size)); hi > 0 || total > uint64(d.unclaimed) {
		return false
	}
	d.unclaimed -= int(n) * size
	return true
}

// raw reads a str or a bin, and returns it as part of the input.
func (d *decoder) raw() (b []byte, ok bool) {
	b, d.rest, ok = readRaw(d.rest)
	return b, ok
}

// fields expects every field, in order: the fingerprint ensures that the writer had the same type.
func (d *decoder) fields(p *plan, addr unsafe.Pointer) *fault {
	count, rest, err := msgp.ReadMapHeaderBytes(d.rest)
	if err != nil || int(count) != len(p.fields) {
		return p.malformed()
	}
	for i := range p.fields {
		field := &p.fields[i]
		n := len(field.wireName)
		if len(rest) < n || string(rest[:n]) != field.wireName {
			return (&fault{why: "the field is missing"}).in("." + field.name)
		}
		if field.scalar() {
			var ok bool
			if rest, ok = d.scalar(field.plan, unsafe.Add(addr, field.offset), rest[n:]); !ok {
				return field.malformed().in("." + field.name)
			}
			continue
		}
		d.rest = rest[n:]
		if f := d.value(field.plan, unsafe.Add(addr, field.offset)); f != nil {
			return f.in("." + field.name)
		}
		rest = d.rest
	}
	d.rest = rest
	return nil
}

func (d *decoder) elements(elem *plan, first unsafe.Pointer, n int) *fault {
	if elem.scalar() {
		rest := d.rest
		for i := range n {
			var ok bool
			if rest, ok = d.scalar(elem, elem.index(first, i), rest); !ok {
				return elem.malformed().in(stepElem)
			}
		}
		d.rest = rest
		return nil
	}
	for i := range n {
		if f := d.value(elem, elem.index(first, i)); f != nil {
			return f.in(stepElem)
		}
	}
	return nil
}

func (d *decoder) nilable(p *plan, addr unsafe.Pointer) *fault {
	switch {
	case msgp.IsNil(d.rest):
		d.rest = d.rest[1:]
		return nil
	case p.kind == kindInterface:
		return d.boxed(p, (*any)(addr))
	case d.depth >= maxDepth:
		return tooDeep()
	}
	d.depth++
	f := d.reference(p, addr)
	d.depth--
	return f
}

// reference decodes a pointer, slice or map that is not nil.
func (d *decoder) reference(p *plan, addr unsafe.Pointer) *fault {
	switch p.kind {
	case kindBytes:
		if b, ok := d.raw(); ok {
			*(*[]byte)(addr) = d.bytes(b)
			return nil
		}
	case kindSlice:
		if n, ok := read(d, msgp.ReadArrayHeaderBytes); ok && d.claim(n, p.elem.minWire) {
			s := p.makeSlice(int(n))
			*(*sliceHeader)(addr) = s
			return d.elements(p.elem, s.data, s.len)
		}
	case kindMap:
		if n, ok := read(d, msgp.ReadMapHeaderBytes); ok && d.claim(n, p.key.minWire+p.elem.minWire) {
			return d.entries(p, addr, int(n))
		}
	default:
		// The pointer's container has claimed the target's first byte.
		if (!p.elem.nilable() || d.array(1)) && d.claim(1, p.elem.minWire-1) {
			target := p.elem.alloc(1)
			*(*unsafe.Pointer)(addr) = target
			return d.value(p.elem, target)
		}
	}
	return p.malformed()
}

func (d *decoder) entries(p *plan, addr unsafe.Pointer, n int) *fault {
	if p.isStringMap() {
		m := make(map[string]string, n)
		*(*map[string]string)(addr) = m
		for range n {
			k, keyOK := d.raw()
			v, ok := d.raw()
			if !keyOK || !ok {
				return p.malformed()
			}
			m[d.keepText(k)] = d.keepText(v)
		}
		return nil
	}
	m := reflect.MakeMapWithSize(p.typ, n)
	*(*unsafe.Pointer)(addr) = m.UnsafePointer()
	e := p.getEntry()
	defer p.putEntry(e)
	for range n {
		if f := d.value(p.key, e.keyAddr); f != nil {
			return f.in(stepKey)
		}
		if p.key.cyclic && !e.key.Comparable() { // only an interface can hold what has no hash
			return p.key.malformed().in(stepKey)
		}
		if f := d.value(p.elem, e.elemAddr); f != nil {
			return f.in(stepElem)
		}
		d.settle()
		m.SetMapIndex(e.key, e.elem)
		e.reset()
	}
	if m.Len() != n {
		return p.fault("has keys that are the same once stored")
	}
	return nil
}
