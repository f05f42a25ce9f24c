//go:build !race

package value

import (
	"encoding/json"
	"testing"
)

// The race detector changes what is allocated, so this file is left out under it.

func TestAllocations(t *testing.T) {
	v := sampleProduct()
	doc := map[string]any{"a": []any{1.5, "b"}, "c": map[string]string{"d": "e"}}
	size, docSize := Sizer[product](), Sizer[map[string]any]()
	clone, _ := Copier[product]()
	codec, _ := NewCodec[product]()
	buf := make([]byte, 0, 2048)
	for name, c := range map[string]struct {
		run  func()
		want float64
	}{
		"size":          {func() { size(v) }, 0},
		"size of a map": {func() { docSize(doc) }, 0},
		"copy":          {func() { _, _ = clone(v) }, 2}, // its two slices
		"encode":        {func() { _, _ = codec.Append(buf, v) }, 0},
	} {
		if got := testing.AllocsPerRun(100, c.run); got != c.want {
			t.Errorf("%s allocates %v times, want %v", name, got, c.want)
		}
	}
}

func BenchmarkProduct(b *testing.B) {
	v := sampleProduct()
	size := Sizer[product]()
	clone, _ := Copier[product]()
	codec, _ := NewCodec[product]()
	data, _ := codec.Append(nil, v)
	asJSON, _ := json.Marshal(v)
	buf := make([]byte, 0, 2048)
	for _, c := range []struct {
		name string
		run  func() error
	}{
		{"size", func() error { size(v); return nil }},
		{"copy", func() error { return errOf(clone(v)) }},
		{"encode", func() error { return errOf(codec.Append(buf, v)) }},
		{"decode", func() error { return errOf(codec.Decode(data)) }},
		{"json-encode", func() error { return errOf(json.Marshal(v)) }},
		{"json-decode", func() error { return json.Unmarshal(asJSON, new(product)) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := c.run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
