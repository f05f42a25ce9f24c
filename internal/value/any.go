package value

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"sync"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

// labelExtension is the MessagePack extension that names the type in an any.
const labelExtension = 1

// anyTypes lists what an any may hold. The list is closed, so that stored bytes
// mean the same to every process.
type anyTypes struct {
	labels map[*plan]string    // encoded
	plans  map[string]*plan    // by encoded label
	bare   map[msgp.Type]*plan // JSON's types, which need no label
}

var allowedInAny = sync.OnceValue(func() *anyTypes {
	a := &anyTypes{map[*plan]string{}, map[string]*plan{}, map[msgp.Type]*plan{
		msgp.BoolType:    planFor(reflect.TypeFor[bool]()),
		msgp.Float64Type: planFor(reflect.TypeFor[float64]()),
		msgp.StrType:     planFor(reflect.TypeFor[string]()),
		msgp.ArrayType:   planFor(reflect.TypeFor[[]any]()),
		msgp.MapType:     planFor(reflect.TypeFor[map[string]any]()),
	}}
	add := func(name string, t reflect.Type) {
		label, _ := msgp.AppendExtension(nil, &msgp.RawExtension{Type: labelExtension, Data: []byte(name)}) // never fails
		p := planFor(t)
		a.labels[p], a.plans[string(label)] = string(label), p
	}
	str := reflect.TypeFor[string]()
	add("[]any", reflect.SliceOf(anyType))
	add("map[any]any", reflect.MapOf(anyType, anyType))
	for name, v := range map[string]any{
		"bool": false, "string": "", "float32": float32(0), "float64": 0.0,
		"int": 0, "int8": int8(0), "int16": int16(0), "int32": int32(0), "int64": int64(0),
		"uint": uint(0), "uint8": uint8(0), "uint16": uint16(0), "uint32": uint32(0), "uint64": uint64(0),
		"uintptr": uintptr(0), "complex64": complex64(0), "complex128": 0i,
		"[]uint8": []byte{}, "[16]uint8": [16]byte{}, "[]string": []string{}, "[]float64": []float64{},
		"time.Time": time.Time{}, "time.Duration": time.Second,
		"json.Number": json.Number(""), "json.RawMessage": json.RawMessage{},
		"netip.Addr": netip.Addr{}, "netip.Prefix": netip.Prefix{},
		"map[string]any": map[string]any{}, "map[string]string": map[string]string{},
	} {
		t := reflect.TypeOf(v)
		add(name, t)
		add("*"+name, reflect.PointerTo(t))
		add("[]"+name, reflect.SliceOf(t))
		add("map[string]"+name, reflect.MapOf(str, t))
	}
	return a
})

// boxed encodes the any at addr, which holds a value of p's type.
func (e *encoder) boxed(p *plan, addr unsafe.Pointer) *fault {
	if p == nil {
		e.out = msgp.AppendNil(e.out)
		return nil
	}
	if !isBare(*(*any)(addr)) {
		label, ok := allowedInAny().labels[p]
		if !ok {
			return p.fault("cannot be restored from an interface")
		}
		e.out = append(msgp.AppendArrayHeader(e.out, 2), label...)
	}
	return e.value(p, p.inside(addr))
}

// isBare reports whether v's encoding alone shows its type.
func isBare(v any) bool {
	switch v := v.(type) {
	case bool, float64:
		return true
	case string:
		return utf8.ValidString(v)
	case []any:
		return v != nil
	case map[string]any:
		return v != nil
	}
	return false
}

// boxed decodes an any that is not nil.
func (d *decoder) boxed(iface *plan, dst *any) *fault {
	allowed := allowedInAny()
	next := msgp.NextType(d.rest)
	p := allowed.bare[next]
	if next == msgp.ArrayType {
		n, body, err := msgp.ReadArrayHeaderBytes(d.rest)
		if err == nil && n == 2 && msgp.NextType(body) == msgp.ExtensionType {
			if d.rest, err = msgp.Skip(body); err != nil {
				return iface.malformed()
			}
			p = allowed.plans[string(body[:len(body)-len(d.rest)])]
		}
	}
	if p == nil || iface.methods {
		return iface.malformed()
	}
	*dst = pack(p.typeWord, nil)
	if !p.direct {
		*dst = pack(p.typeWord, p.alloc(1))
	}
	return d.value(p, p.inside(unsafe.Pointer(dst)))
}
