package value

import (
	"bytes"
	"encoding"
	"encoding/gob"
	"math/big"
	"reflect"
	"unsafe"
)

// A form is one of the standard pairs of marshaling methods.
type form struct {
	name           string
	encode, decode reflect.Type
	marshal        func(ptr any) ([]byte, error)
	unmarshal      func(ptr any, data []byte) error
}

func formOf[E, D any](name string, marshal func(E) ([]byte, error), unmarshal func(D, []byte) error) form {
	return form{
		name, reflect.TypeFor[E](), reflect.TypeFor[D](),
		func(ptr any) ([]byte, error) { return marshal(ptr.(E)) },
		func(ptr any, data []byte) error { return unmarshal(ptr.(D), data) },
	}
}

var (
	binaryForm = formOf("MarshalBinary", encoding.BinaryMarshaler.MarshalBinary, encoding.BinaryUnmarshaler.UnmarshalBinary)
	gobForm    = formOf("GobEncode", gob.GobEncoder.GobEncode, gob.GobDecoder.GobDecode)
	textForm   = formOf("MarshalText", encoding.TextMarshaler.MarshalText, encoding.TextUnmarshaler.UnmarshalText)
)

// A marshaler is a form as one type implements it.
type marshaler struct {
	*form
	typ   reflect.Type
	exact bool // known to lose nothing
}

func marshalerOf(t reflect.Type) *marshaler {
	ptr := reflect.PointerTo(t)
	for _, f := range []*form{&binaryForm, &gobForm, &textForm} {
		if ptr.Implements(f.encode) && ptr.Implements(f.decode) && !f.promoted(t) {
			return &marshaler{form: f, typ: t}
		}
	}
	return nil
}

// promoted reports whether t's methods may be those of an embedded field, which
// know nothing of the other fields. Reflection cannot tell if t overrides them.
func (f *form) promoted(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for field := range t.Fields() {
		for _, ft := range []reflect.Type{field.Type, reflect.PointerTo(field.Type)} {
			if field.Anonymous && (ft.Implements(f.encode) || ft.Implements(f.decode)) {
				return true
			}
		}
	}
	return false
}

// chooseMarshaler decides when p's own marshaler is used.
func (p *plan) chooseMarshaler() {
	if p.own == nil || p.own.exact {
		return
	}
	p.ownEncode = p.checkStructure(storing, map[*plan]bool{}) != nil
	p.interned = !p.ownEncode && p.hidesPointer()
}

// dropMarshaler forgets a marshaler that structure always makes needless.
func (p *plan) dropMarshaler() {
	if !p.ownEncode && !p.interned && !p.reachesCycle(map[*plan]bool{}) {
		p.own = nil
	}
}

// hidesPointer reports whether p may be an enumeration like struct{ def *definition },
// whose values are told apart by identity.
func (p *plan) hidesPointer() bool {
	for _, f := range p.fields {
		if !f.exported && f.kind == kindPointer {
			return p.typ.Comparable()
		}
	}
	return false
}

// onlyDigits reports whether the value's hidden pointers are all nil or a
// decimal's digits, which spares it a round trip. A zero big.Int may be a marker.
func (p *plan) onlyDigits(addr unsafe.Pointer) bool {
	for _, f := range p.fields {
		if f.exported || f.kind != kindPointer {
			continue
		}
		target := *(*unsafe.Pointer)(unsafe.Add(addr, f.offset))
		if target != nil && (f.elem.typ != bigIntType || len((*big.Int)(target).Bits()) == 0) {
			return false
		}
	}
	return true
}

var bigIntType = reflect.TypeFor[big.Int]()

// guard runs a user's method. Its error or panic may quote the value, so only
// the fact of it is kept.
func guard(method func() error) (ok bool) {
	defer func() { _ = recover() }()
	return method() == nil
}

// marshal returns the bytes of the value at addr.
func (p *plan) marshal(addr unsafe.Pointer) (data []byte, f *fault) {
	v := reflect.NewAt(p.own.typ, addr)
	if !guard(func() (err error) { data, err = p.own.marshal(v.Interface()); return err }) {
		return nil, p.fault("failed in " + p.own.name)
	}
	return data, nil
}

// unmarshal returns the address of a new value, which may keep data.
func (p *plan) unmarshal(data []byte) (unsafe.Pointer, *fault) {
	v := reflect.New(p.own.typ)
	if !guard(func() error { return p.own.unmarshal(v.Interface(), data) }) {
		return nil, p.fault("cannot read what " + p.own.name + " writes")
	}
	return v.UnsafePointer(), nil
}

// roundTrip returns the value's bytes, and the address of the value they restore.
func (p *plan) roundTrip(addr unsafe.Pointer) (data []byte, back unsafe.Pointer, f *fault) {
	if data, f = p.marshal(addr); f == nil {
		back, f = p.unmarshal(bytes.Clone(data))
	}
	return data, back, f
}

// canonical returns the value's bytes if they restore the very same pointers.
func (p *plan) canonical(addr unsafe.Pointer) (data []byte, same bool) {
	data, back, f := p.roundTrip(addr)
	if f != nil {
		return nil, false
	}
	v := p.at(addr)
	return data, v.Comparable() && v.Equal(p.at(back))
}

func (p *plan) deepEqual(a, b unsafe.Pointer) bool {
	return reflect.DeepEqual(pack(p.ptrWord, a), pack(p.ptrWord, b))
}

// snapshot returns the address of a shallow copy, so that addr can stay on its owner's stack.
func (p *plan) snapshot(addr unsafe.Pointer) unsafe.Pointer {
	to := p.alloc(1)
	p.assign(to, addr)
	return to
}
