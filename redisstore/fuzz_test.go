package redisstore

import (
	"bytes"
	"errors"
	"hash/crc32"
	"math/big"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/store"
)

const fuzzLimit = 1 << 10

func fuzzClock(millis int64) clock.Time { return clock.Time(millis * 1e6) }

func FuzzHeader(f *testing.F) {
	f.Add(header{keepUntil: 9, era: "e", form: formRaw, checksum: 1, loaded: 2, expires: 3}.String())
	f.Add(header{era: "e", form: formAbsent, provisional: true, seq: 1<<43 - 1, tags: []string{"a", "b"}}.String())
	f.Add(header{era: "e", form: formRaw, expires: 1 << 62}.String())
	f.Fuzz(func(t *testing.T, text string) {
		h, ok := parseHeader(text)
		if !ok {
			return
		}
		for _, millis := range []int64{h.keepUntil, h.loaded, h.expires} {
			if d := time.Duration(millis) * time.Millisecond; d < 0 || d.Milliseconds() != millis {
				t.Fatalf("%q has a time that overflows", text)
			}
		}
		if back, ok := parseHeader(h.String()); !ok || !reflect.DeepEqual(back, h) {
			t.Fatalf("%q is %#v, which came back as %#v, %v", text, h, back, ok)
		}
	})
}

// FuzzUnpack gives each value its right checksum, or it would never reach the decompressor.
func FuzzUnpack(f *testing.F) {
	f.Add(formRaw, []byte("x"))
	f.Add(formSnappy, s2.EncodeSnappy(nil, bytes.Repeat([]byte("larder"), 500)))
	f.Add(formSnappy, []byte{0xff, 0xff, 0xff, 0x7f, 0})
	f.Add("zstd", []byte("x"))
	f.Fuzz(func(t *testing.T, form string, value []byte) {
		h := header{form: form, checksum: int64(crc32.Checksum(value, castagnoli))}
		text := string(value)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		e, err := unpack(h, text, fuzzLimit, fuzzClock)
		runtime.ReadMemStats(&after)
		// The count is the whole process's, so the bound is loose.
		if used := after.TotalAlloc - before.TotalAlloc; used > 16<<20 {
			t.Fatalf("%d bytes of input allocated %d", len(value), used)
		}
		switch form {
		case formRaw, formAbsent:
			if err != nil || !bytes.Equal(e.Data, value) || e.Absent != (form == formAbsent) {
				t.Fatalf("%s %q came back as %+v, %v", form, value, e, err)
			}
		case formSnappy:
			if err == nil && len(e.Data) > maxExpansion*fuzzLimit {
				t.Fatalf("%d bytes grew to %d", len(value), len(e.Data))
			}
		default:
			if err == nil {
				t.Fatalf("the form %q was accepted", form)
			}
		}
	})
}

func FuzzEntryRoundTrip(f *testing.F) {
	f.Add([]byte("value"), uint8(1), uint32(1000), false, uint16(3))
	f.Add([]byte("compress me, please "), uint8(255), uint32(0), true, uint16(900))
	f.Fuzz(func(t *testing.T, piece []byte, times uint8, ttlMillis uint32, provisional bool, bit uint16) {
		loaded := fuzzClock(1000)
		expires := loaded.Add(time.Duration(ttlMillis) * time.Millisecond)
		want := store.Entry{
			Data: bytes.Repeat(piece, int(times)), Provisional: provisional, Tags: []string{"a", "b"},
			Loaded: loaded, Took: time.Millisecond, Expires: expires, KeepUntil: expires.Add(time.Second),
		}
		h, value, err := pack(want, store.Memo{Era: "e"}, fuzzLimit)
		if errors.Is(err, store.ErrTooLarge) && len(want.Data) > fuzzLimit {
			return
		}
		h, ok := parseHeader(h.String())
		if err != nil || !ok || len(value) > fuzzLimit {
			t.Fatalf("%d bytes were packed into %d under %q: %v", len(want.Data), len(value), h, err)
		}
		got, err := unpack(h, string(value), fuzzLimit, fuzzClock)
		if err != nil || !bytes.Equal(got.Data, want.Data) || got.Provisional != provisional || !reflect.DeepEqual(got.Tags, want.Tags) {
			t.Fatalf("%+v came back as %+v, %v", want, got, err)
		}
		if got.Expires > expires || got.Expires < expires.Add(-2*time.Millisecond) {
			t.Fatalf("it expires at %v, want %v or just before", got.Expires, expires)
		}
		if len(value) > 0 {
			value[int(bit/8)%len(value)] ^= 1 << (bit % 8)
			if _, err := unpack(h, string(value), fuzzLimit, fuzzClock); err == nil {
				t.Fatal("a flipped bit went unnoticed")
			}
		}
	})
}

func FuzzLease(f *testing.F) {
	const now = 1_800_000_000_000
	for _, rest := range []string{" stamp e 0", " stamp e 1", " stamp old 0", " stamp " + setEra + " 0", " stamp e 2", " stamp"} {
		f.Add(strconv.Itoa(now+1000) + rest)
	}
	f.Add(strconv.Itoa(now) + " stamp e 0")
	f.Add("99999999999999999999 stamp e 0")
	f.Fuzz(func(t *testing.T, text string) {
		lease, void := readLease(text, moment{millis: now, era: "e"})
		var want store.Lease
		var wantVoid string
		if words := strings.SplitN(text, " ", 4); len(words) == 4 {
			until, isNumber := new(big.Int).SetString(words[0], 10)
			running := isNumber && until.Cmp(big.NewInt(now)) > 0 && until.Cmp(big.NewInt(now+10*leaseMillis)) < 0
			if running && (words[2] == "e" || words[2] == setEra) && (words[3] == "0" || words[3] == "1") {
				want = store.Lease{Stamp: words[1], ForSet: words[2] == setEra, Watched: words[3] == "1"}
			} else {
				wantVoid = words[1] // or nobody could ever take the key over
			}
		}
		if lease != want || void != wantVoid {
			t.Fatalf("%q gave %+v and void %q; want %+v and %q", text, lease, void, want, wantVoid)
		}
	})
}

func FuzzOutcome(f *testing.F) {
	for _, kind := range []store.OutcomeKind{store.NotFound, store.Withdrawn, "other"} {
		for _, start := range []string{"9 stamp e 7 ", "9 stamp e 6 ", "9 stamp old 7 ", "9 earlier e 7 "} {
			f.Add(start + string(kind) + " the source said\nno")
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := readOutcome(text, "stamp", moment{era: "e", seq: 7})
		var want store.Outcome
		if words := strings.SplitN(text, " ", 6); len(words) == 6 && words[1] == "stamp" && words[2] == "e" {
			// An absence may have been invalidated by a tag since.
			if kind := store.OutcomeKind(words[4]); kind != store.Withdrawn && (kind != store.NotFound || words[3] == "7") {
				want = store.Outcome{Kind: kind, Message: words[5]}
			}
		}
		if got != want {
			t.Fatalf("%q gave %+v, want %+v", text, got, want)
		}
	})
}

func FuzzMessage(f *testing.F) {
	f.Add(message{verb: verbDrop, origin: "origin", cache: "product", body: "1 2 3"}.String())
	f.Add(message{verb: verbClear, origin: "origin", cache: "product"}.String())
	f.Add("0 drop origin product 1")
	f.Fuzz(func(t *testing.T, text string) {
		if m, ok := parseMessage(text); ok && (m.String() != text || strings.Contains(m.verb+m.origin+m.cache, " ")) {
			t.Fatalf("%q was read as %#v", text, m)
		}
		want := message{verb: verbDrop, origin: "origin", cache: "product", body: text}
		if got, ok := parseMessage(want.String()); !ok || got != want {
			t.Fatalf("%#v came back as %#v, %v", want, got, ok)
		}
	})
}
