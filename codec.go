package larder

import "encoding/json"

// A Codec turns values into the bytes kept in Redis, and back. Its methods are
// called concurrently. The default codec restores a value exactly or reports
// the field that it cannot; docs/values.md has its rules.
//
// If a Codec also has the method
//
//	Clone(V) V
//
// the cache uses it to give each caller its own copy.
type Codec[V any] interface {
	// Name identifies the format. It is part of the stored schema, so a codec
	// never reads what one with another name wrote. Change it with the format.
	Name() string

	// Append appends the encoding of v to dst, and returns the extended slice.
	Append(dst []byte, v V) ([]byte, error)

	// Decode returns the value that data encodes. It may keep or change data.
	Decode(data []byte) (V, error)
}

// JSON returns a codec that uses [encoding/json], for values that other
// programs read from Redis as JSON.
//
// JSON loses data without an error, so a value read from Redis can differ from
// the one that was loaded. It drops unexported fields, shadowed fields, fields
// tagged "-" and whatever a marshaling method leaves out, even one that is
// promoted from an embedded field. It replaces invalid UTF-8, turns numbers in
// an any into float64 and structs in an any into maps, forgets a time's zone
// name, and with omitempty turns empty into nil. NaN and infinities are errors.
//
// The output follows the Go release. From Go 1.27, MarshalJSONTo and AppendText
// count as marshaling methods, and json.Number has one. If V uses them, change
// [Options.Version] when you upgrade Go.
func JSON[V any]() Codec[V] { return jsonCodec[V]{} }

type jsonCodec[V any] struct{}

func (jsonCodec[V]) Name() string { return "json" }

func (jsonCodec[V]) Append(dst []byte, v V) ([]byte, error) {
	data, err := json.Marshal(&v) // by address, or methods with pointer receivers are skipped
	return append(dst, data...), err
}

func (jsonCodec[V]) Decode(data []byte) (V, error) {
	var v V
	if err := json.Unmarshal(data, &v); err != nil {
		var zero V
		return zero, err
	}
	return v, nil
}
