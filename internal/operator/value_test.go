package operator

import (
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/tinylib/msgp/msgp"
)

func TestLargeValueIsNotRenderedPastTheLimit(t *testing.T) {
	const size, limit = 256 << 10, 2048
	for name, data := range map[string][]byte{
		"list":   append(msgp.AppendArrayHeader(nil, size), strings.Repeat("\xa0", size)...),
		"map":    append(msgp.AppendMapHeader(nil, size/2), strings.Repeat("\x01", size)...),
		"string": msgp.AppendString(nil, strings.Repeat("é\x00\n", size/4)),
		"bytes":  msgp.AppendBytes(nil, make([]byte, size)),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		v := readValue(data, limit)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > 8*size {
			t.Errorf("%s: allocated %d bytes for a value of %d", name, used, size)
		}
		if whole := readValue(data, math.MaxInt); !v.Truncated || len(v.Text) < limit-1 || !strings.HasPrefix(string(whole.JSON), v.Text) {
			t.Errorf("%s: %.80q is not the start of %.80q", name, v.Text, whole.JSON)
		}
		if v := readValue(data[:len(data)-1], limit); v.Encoding != "bytes" {
			t.Errorf("%s: without its last byte it passes for %s", name, v.Encoding)
		}
	}
}
