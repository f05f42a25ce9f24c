package value

import (
	"bytes"
	"math"
	"reflect"
	"runtime"
	"testing"
	"time"
)

// FuzzDecodeMemory checks that a few bytes cannot ask for much memory.
func FuzzDecodeMemory(f *testing.F) {
	for seed := range 4 {
		v := genMixed(1).Example(seed)
		whole, _ := encode(v)
		part, _ := encode([]any{v.Any, map[any]any{1: []string{"a"}}, []time.Time{noon}})
		f.Add(whole)
		f.Add(part)
	}
	f.Add(bytes.Repeat([]byte{0xdd, 0, 0x10, 0, 0}, 8))
	f.Add(bytes.Repeat([]byte{0xdc, 0, 0xff}, 100))
	f.Fuzz(func(t *testing.T, data []byte) {
		// The constant covers plans and time zones, which are made once.
		limit := uint64(1<<20 + 512*len(data))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _ = decode[mixed](bytes.Clone(data))
		_, _ = decode[any](bytes.Clone(data))
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > limit {
			t.Fatalf("%d bytes of input allocated %d", len(data), used)
		}
	})
}

func FuzzRoundTrip(f *testing.F) {
	type row struct {
		S    string
		B    []byte
		N    int64
		F    float64
		When time.Time
		M    map[string]*string
		Any  any
	}
	f.Add("text\xff", []byte{0xc0}, int64(-1<<40), 1.5, uint16(9))
	f.Add("", []byte{}, int64(0), 0.0, uint16(0))
	f.Fuzz(func(t *testing.T, s string, b []byte, n int64, x float64, cut uint16) {
		if math.IsNaN(x) {
			x = 0 // It does not equal itself.
		}
		want := row{
			S: s, B: b, N: n, F: x, When: time.Unix(0, n).UTC(), M: map[string]*string{s: &s},
			Any: []any{s, b, n, uint64(n), int8(n), x, map[string]any{s: nil}, map[any]any{n: s}},
		}
		data, err := encode(want)
		if err != nil {
			t.Fatal(err)
		}
		short := bytes.Clone(data[:int(cut)%len(data)])
		if _, err := decode[row](short); err == nil {
			t.Fatalf("the first %d of %d bytes decode", len(short), len(data))
		}
		if got, err := decode[row](data); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("stored %#v\n   got %#v, %v", want, got, err)
		}
	})
}
