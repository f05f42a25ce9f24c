package value

import (
	"errors"
	"reflect"
	"sync"
	"unsafe"
)

// Codec writes and reads a V as MessagePack. It is safe for concurrent use.
type Codec[V any] struct {
	plan    *plan
	scratch sync.Pool // of zeroed *V: a V whose address may reach a marshaler cannot stay on the stack
}

// NewCodec fails if the type alone shows that encoding a V would lose data.
func NewCodec[V any]() (*Codec[V], error) {
	p := planFor(reflect.TypeFor[V]())
	if f := p.check(storing); f != nil {
		return nil, f.encodeError(p.typ)
	}
	return &Codec[V]{plan: p, scratch: sync.Pool{New: func() any { return new(V) }}}, nil
}

// Name identifies the wire format, and must change when the format does.
func (*Codec[V]) Name() string { return "msgpack" }

// Append appends the encoding of v to dst. On error it returns dst as it was.
func (c *Codec[V]) Append(dst []byte, v V) ([]byte, error) {
	held := c.scratch.Get().(*V)
	defer c.release(held)
	*held = v
	e := encoder{out: dst}
	if f := e.root(c.plan, unsafe.Pointer(held)); f != nil {
		return dst, f.encodeError(c.plan.typ)
	}
	return e.out, nil
}

// Decode returns the value that data encodes. The value may keep data, so the
// caller must not use it again.
func (c *Codec[V]) Decode(data []byte) (V, error) {
	held := c.scratch.Get().(*V)
	defer c.release(held)
	d := newDecoder(data)
	f := d.value(c.plan, unsafe.Pointer(held))
	if f == nil && len(d.rest) > 0 {
		f = &fault{why: "more bytes follow the value"}
	}
	if f != nil {
		var zero V
		return zero, errors.New("cannot decode " + f.describe(c.plan.typ))
	}
	d.settle()
	return *held, nil
}

func (c *Codec[V]) release(held *V) {
	var zero V
	*held = zero
	c.scratch.Put(held)
}
