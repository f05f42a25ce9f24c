// Package larderproto stores protobuf messages in a Larder cache.
//
//	users, err := larder.New(larder.Options[int64, *pb.User]{
//		Codec: larderproto.Codec[*pb.User](),
//		// ...
//	})
package larderproto

import (
	"fmt"
	"reflect"

	"google.golang.org/protobuf/proto"

	"github.com/larder/larder"
)

// Codec returns a codec for M, which must be a pointer to a generated message.
// It writes protobuf's wire format and copies with [proto.Clone], so oneofs,
// extensions and unknown fields are kept. A nil message comes back nil.
func Codec[M proto.Message]() larder.Codec[M] { return codec[M]{} }

type codec[M proto.Message] struct{}

// nilMessage stands for a nil message, since no bytes at all mean an empty one.
// No message starts with it, because there is no field number 0.
const nilMessage = "\x00"

// Name includes the message's full name, since Go types in different packages can look alike.
func (c codec[M]) Name() string {
	var m M
	if c.check() != nil {
		return "protobuf"
	}
	return "protobuf:" + string(m.ProtoReflect().Descriptor().FullName())
}

// check refuses the types that do not say which message to decode into.
func (codec[M]) check() error {
	t := reflect.TypeFor[M]()
	if t.Kind() != reflect.Pointer || t.Elem().PkgPath() == "google.golang.org/protobuf/types/dynamicpb" {
		return fmt.Errorf("larderproto: %v is not a pointer to a generated message", t)
	}
	return nil
}

func (c codec[M]) Append(dst []byte, m M) ([]byte, error) {
	if err := c.check(); err != nil {
		return dst, err
	}
	if !m.ProtoReflect().IsValid() {
		return append(dst, nilMessage...), nil
	}
	// A cache returns what was loaded, even if it lacks a required field.
	out, err := proto.MarshalOptions{AllowPartial: true}.MarshalAppend(dst, m)
	if err != nil {
		return dst, fmt.Errorf("larderproto: encode %T: %w", m, err)
	}
	return out, nil
}

func (c codec[M]) Decode(data []byte) (M, error) {
	var none M
	if err := c.check(); err != nil || string(data) == nilMessage {
		return none, err
	}
	m := none.ProtoReflect().New().Interface()
	if err := (proto.UnmarshalOptions{AllowPartial: true}).Unmarshal(data, m); err != nil {
		return none, fmt.Errorf("larderproto: decode %T: %w", m, err)
	}
	return m.(M), nil
}

func (codec[M]) Clone(m M) M { return proto.CloneOf(m) }
