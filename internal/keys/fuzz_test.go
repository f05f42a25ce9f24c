package keys

import (
	"strings"
	"testing"
)

func FuzzRoundTrip(f *testing.F) {
	type key struct {
		A, B string
		N    int64
		U    uint16
		On   bool
		ID   [16]byte
	}
	f.Add("acme", "a:b %3A{c}\n\xff", int64(-42), uint16(7), true, []byte("0123456789abcdef"))
	f.Add("", strings.Repeat("%", MaxLen), int64(0), uint16(0), false, []byte{})
	f.Fuzz(func(t *testing.T, a, b string, n int64, u uint16, on bool, id []byte) {
		c := codec[key](t)
		k := key{A: a, B: b, N: n, U: u, On: on}
		copy(k.ID[:], id)
		text, err := c.Encode(k)
		dynamic, dynamicErr := EncodeAny(k)
		if checkErr := c.Check(k); (checkErr == nil) != (err == nil) || (dynamicErr == nil) != (err == nil) || dynamic != text {
			t.Fatalf("Encode = %q, %v; EncodeAny = %q, %v; Check = %v", text, err, dynamic, dynamicErr, checkErr)
		}
		if err != nil {
			if len(a)+len(b) < MaxLen-100 {
				t.Fatalf("a short key was refused: %v", err)
			}
			return
		}
		if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r == '{' || r == '}' }) || len(text) > 3*MaxLen {
			t.Fatalf("%q is unfit for a message or a cluster", text)
		}
		if back, err := c.Decode(text); err != nil || back != k {
			t.Fatalf("%+v came back from %q as %+v, %v", k, text, back, err)
		}
	})
}
