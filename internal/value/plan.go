// Package value copies, measures, fingerprints and encodes cached values.
//
// All four work from one analysis of the type, its plan. They go by structure,
// unexported fields included, because a type's own marshalers are often written
// for display and hide or mask fields. docs/values.md has the rules and the
// wire format.
package value

import (
	"reflect"
	"sync"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

// kind says how a plan's values are walked.
type kind uint8

const (
	kindOpaque kind = iota // never looked into: funcs, locks, zones
	kindBool
	kindInt
	kindUint
	kindFloat
	kindComplex
	kindString
	kindTime
	kindBytes
	kindByteArray
	kindArray
	kindSlice
	kindMap
	kindStruct
	kindPointer
	kindInterface
)

// A plan is the analysis of one type. It is immutable once planFor returns it.
type plan struct {
	typ       reflect.Type
	kind      kind
	size      uintptr
	len       int   // of an array
	key, elem *plan // of a map; elem also of an array, slice or pointer
	fields    []field
	own       *marshaler // the type's own, kept only if it may be needed

	noCopy, noEncode string // why this type, regardless of its parts, is refused

	flat      bool // assignment is a deep copy
	heapless  bool // holds no heap memory that counts
	pointers  bool // the garbage collector scans it
	cyclic    bool // a value may reach a cycle
	message   bool // a generated protobuf message
	wrapper   bool // a standard error that wraps others
	fragile   bool // == may tell a value from what it decodes to
	guarded   bool // a struct with a lock
	interned  bool // own may restore pointers that are compared by identity
	ownEncode bool // only own can encode it
	minWire   int  // the fewest bytes that encode a value

	deep []field // the fields that are not flat
	held []field // the fields that are not heapless

	layout
}

type field struct {
	*plan
	name     string
	offset   uintptr
	exported bool
	wireName string // name, encoded
}

var (
	plans   sync.Map   // reflect.Type to finished *plan
	planMu  sync.Mutex // guards additions to plans, so that a type has one plan
	anyType = reflect.TypeFor[any]()
)

func planFor(t reflect.Type) *plan {
	if p, ok := plans.Load(t); ok {
		return p.(*plan)
	}
	planMu.Lock()
	defer planMu.Unlock()
	b := builder{}
	root := b.build(t)
	// Each pass needs the one before it to have covered every type, since types
	// can refer to each other.
	for _, pass := range []func(*plan){(*plan).chooseMarshaler, (*plan).dropMarshaler, (*plan).summarize, (*plan).listFields} {
		for _, p := range b {
			pass(p)
		}
	}
	for t, p := range b {
		plans.Store(t, p)
	}
	return root
}

// builder holds the plans that are not finished yet.
type builder map[reflect.Type]*plan

func (b builder) build(t reflect.Type) *plan {
	if p, ok := plans.Load(t); ok {
		return p.(*plan)
	}
	if p := b[t]; p != nil {
		return p
	}
	p := &plan{typ: t, size: t.Size(), pointers: hasPointers(t), layout: layoutOf(t)}
	b[t] = p
	if p.recognize() {
		return p
	}
	switch t.Kind() {
	case reflect.Bool:
		p.kind = kindBool
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		p.kind = kindInt
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		p.kind = kindUint
	case reflect.Float32, reflect.Float64:
		p.kind = kindFloat
	case reflect.Complex64, reflect.Complex128:
		p.kind = kindComplex
	case reflect.String:
		p.kind = kindString
	case reflect.Array:
		p.kind, p.elem, p.len = kindArray, b.build(t.Elem()), t.Len()
		if t.Elem().Kind() == reflect.Uint8 {
			p.kind = kindByteArray
		}
	case reflect.Slice:
		p.kind, p.elem = kindSlice, b.build(t.Elem())
		if t.Elem().Kind() == reflect.Uint8 {
			p.kind = kindBytes
		}
	case reflect.Map:
		p.kind, p.key, p.elem = kindMap, b.build(t.Key()), b.build(t.Elem())
	case reflect.Pointer:
		p.kind, p.elem = kindPointer, b.build(t.Elem())
	case reflect.Interface:
		p.kind = kindInterface
		if t.NumMethod() > 0 {
			p.noEncode = "is an interface with methods, whose concrete type cannot be restored"
		}
	case reflect.Struct:
		p.kind = kindStruct
		b.addFields(p)
	default:
		p.refuse("is a " + t.Kind().String())
	}
	if p.own == nil {
		p.own = marshalerOf(t)
	}
	return p
}

func (b builder) addFields(p *plan) {
	for f := range p.typ.Fields() {
		if f.Name == "_" || f.Type.Size() == 0 || p.message && isMessageCache(f) {
			continue
		}
		p.guarded = p.guarded || isSyncState(f.Type) || f.Type.Kind() == reflect.Pointer && isSyncState(f.Type.Elem())
		p.fields = append(p.fields, field{
			plan: b.build(f.Type), name: f.Name, offset: f.Offset, exported: f.IsExported(),
			wireName: string(msgp.AppendString(nil, f.Name)),
		})
	}
}

func (p *plan) refuse(why string) { p.noCopy, p.noEncode = why, why }

// parts yields the plans that p is made of, each with its step in a field path.
func (p *plan) parts(yield func(string, *plan) bool) {
	for _, f := range p.fields {
		if !yield("."+f.name, f.plan) {
			return
		}
	}
	switch {
	case p.key != nil && !yield(stepKey, p.key):
	case p.kind == kindPointer:
		yield("", p.elem)
	case p.elem != nil:
		yield(stepElem, p.elem)
	}
}

func (p *plan) summarize() {
	p.flat = p.isFlat()
	p.heapless = p.isHeapless()
	p.fragile = !p.isPlain()
	p.cyclic = p.reachesCycle(map[*plan]bool{})
	p.minWire = p.leastBytes()
}

func (p *plan) listFields() {
	for _, f := range p.fields {
		if !f.flat {
			p.deep = append(p.deep, f)
		}
		if !f.heapless {
			p.held = append(p.held, f)
		}
	}
}

// allParts is for arrays and structs, which cannot contain themselves.
func (p *plan) allParts(test func(*plan) bool) bool {
	for _, part := range p.parts {
		if !test(part) {
			return false
		}
	}
	return true
}

func (p *plan) isFlat() bool {
	switch p.kind {
	case kindBytes, kindSlice, kindMap, kindPointer, kindInterface:
		return false
	default:
		return p.noCopy == "" && !p.message && p.allParts((*plan).isFlat)
	}
}

func (p *plan) isHeapless() bool {
	switch p.kind {
	case kindString, kindBytes, kindSlice, kindMap, kindPointer, kindInterface:
		return false
	default:
		return p.allParts((*plan).isHeapless)
	}
}

// isPlain reports whether == looks at nothing but numbers and text.
func (p *plan) isPlain() bool {
	if p.kind == kindStruct || p.kind == kindArray {
		return p.allParts((*plan).isPlain)
	}
	return p.scalar() || p.kind == kindByteArray
}

// reachesCycle searches depth first. onPath is false for a plan already cleared.
func (p *plan) reachesCycle(onPath map[*plan]bool) bool {
	if open, seen := onPath[p]; seen || p.kind == kindInterface {
		return open || p.kind == kindInterface
	}
	onPath[p] = true
	for _, part := range p.parts {
		if part.reachesCycle(onPath) {
			return true
		}
	}
	onPath[p] = false
	return false
}

func (p *plan) leastBytes() int {
	n := 1
	switch {
	case p.own != nil:
	case p.kind == kindArray, p.kind == kindByteArray:
		n += p.len * p.elem.leastBytes()
	case p.kind == kindStruct:
		for _, f := range p.fields {
			n += len(f.wireName) + f.leastBytes()
		}
	}
	return n
}

// nilable reports whether a value may be encoded as nil.
func (p *plan) nilable() bool {
	switch p.kind {
	case kindBytes, kindSlice, kindMap, kindPointer, kindInterface:
		return true
	default:
		return false
	}
}

// index returns the address of element i of an array of p's type.
func (p *plan) index(first unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(first, uintptr(i)*p.size)
}
