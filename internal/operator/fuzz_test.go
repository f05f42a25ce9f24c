package operator

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func FuzzValue(f *testing.F) {
	for _, seed := range []string{
		"", "5", "\x81\xa1a\x01", "\xdd\xff\xff\xff\xff", "\xc6\xff\xff\xff\xff", "\xc1", `{"a": 1}`, "\xa2\x1b\xff", "\xd4\x01x", "\xca\x7f\x80\x00\x00",
		strings.Repeat("\x91", 1e5) + "\x01", strings.Repeat("\x81", 150) + "\xa1\"" + strings.Repeat("\x01", 150),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 64
		v := readValue(data, limit)
		if v.JSON != nil && !json.Valid(v.JSON) || len(v.JSON)+len(v.Text) > 2*limit || v.JSON == nil && v.Text == "" && len(data) > 0 {
			t.Fatalf("%q is shown as %+v", data, v)
		}
	})
}

func FuzzPrintedKeyReadsBack(f *testing.F) {
	f.Add("acme", "")
	f.Add("a:b %41 {x}", "\\xc3\"'\xff\u202e\x1b")
	f.Fuzz(func(t *testing.T, first, second string) {
		key, err := typedKey("", "product", []string{first, second})
		if err != nil {
			return // too long
		}
		printed := PrintKey(key.Record)
		back, err := ParseKeys("", []string{printed})
		if err != nil || Escape(printed) != printed || !slices.Equal(back[0].Fields, key.Fields) || back[0].Other != "" {
			t.Fatalf("%q is printed as %q, which reads as %+v, %v", key.Fields, printed, back, err)
		}
	})
}
