package format

import (
	"bytes"
	"errors"
	"hash/crc32"
	"math/big"
	"reflect"
	"regexp"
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
	f.Add(Header{KeepUntil: 9, Era: "e", Form: FormRaw, Checksum: 1, Loaded: 2, Expires: 3}.String())
	f.Add(Header{Era: "e", Form: FormAbsent, Provisional: true, Seq: 1<<43 - 1, Tags: []string{"a", "b"}}.String())
	f.Add(Header{Era: "e", Form: FormRaw, Expires: 1 << 62}.String())
	f.Fuzz(func(t *testing.T, text string) {
		h, ok := ParseHeader(text)
		if !ok {
			return
		}
		for _, millis := range []int64{h.KeepUntil, h.Loaded, h.Expires} {
			if d := time.Duration(millis) * time.Millisecond; d < 0 || d.Milliseconds() != millis {
				t.Fatalf("%q has a time that overflows", text)
			}
		}
		if back, ok := ParseHeader(h.String()); !ok || !reflect.DeepEqual(back, h) {
			t.Fatalf("%q is %#v, which came back as %#v, %v", text, h, back, ok)
		}
	})
}

// FuzzUnpack gives each value its right checksum, or it would never reach the decompressor.
func FuzzUnpack(f *testing.F) {
	f.Add(FormRaw, []byte("x"))
	f.Add(FormSnappy, s2.EncodeSnappy(nil, bytes.Repeat([]byte("larder"), 500)))
	f.Add(FormSnappy, []byte{0xff, 0xff, 0xff, 0x7f, 0})
	f.Add("zstd", []byte("x"))
	f.Fuzz(func(t *testing.T, form string, value []byte) {
		h := Header{Form: form, Checksum: int64(crc32.Checksum(value, castagnoli))}
		text := string(value)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		e, err := Unpack(h, text, fuzzLimit, fuzzClock)
		runtime.ReadMemStats(&after)
		// The count is the whole process's, so the bound is loose.
		if used := after.TotalAlloc - before.TotalAlloc; used > 16<<20 {
			t.Fatalf("%d bytes of input allocated %d", len(value), used)
		}
		switch form {
		case FormRaw, FormAbsent:
			if err != nil || !bytes.Equal(e.Data, value) || e.Absent != (form == FormAbsent) {
				t.Fatalf("%s %q came back as %+v, %v", form, value, e, err)
			}
		case FormSnappy:
			if err == nil && len(e.Data) > MaxExpansion*fuzzLimit {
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
		h, value, err := Pack(want, store.Memo{Era: "e"}, fuzzLimit)
		if errors.Is(err, store.ErrTooLarge) && len(want.Data) > fuzzLimit {
			return
		}
		h, ok := ParseHeader(h.String())
		if err != nil || !ok || len(value) > fuzzLimit {
			t.Fatalf("%d bytes were packed into %d under %q: %v", len(want.Data), len(value), h, err)
		}
		got, err := Unpack(h, string(value), fuzzLimit, fuzzClock)
		if err != nil || !bytes.Equal(got.Data, want.Data) || got.Provisional != provisional || !reflect.DeepEqual(got.Tags, want.Tags) {
			t.Fatalf("%+v came back as %+v, %v", want, got, err)
		}
		if got.Expires > expires || got.Expires < expires.Add(-2*time.Millisecond) {
			t.Fatalf("it expires at %v, want %v or just before", got.Expires, expires)
		}
		if len(value) > 0 {
			value[int(bit/8)%len(value)] ^= 1 << (bit % 8)
			if _, err := Unpack(h, string(value), fuzzLimit, fuzzClock); err == nil {
				t.Fatal("a flipped bit went unnoticed")
			}
		}
	})
}

func FuzzLease(f *testing.F) {
	const now = 1_800_000_000_000
	for _, rest := range []string{" stamp e 0", " stamp e 1", " stamp old 0", " stamp " + SetEra + " 0", " stamp e YOU,ME", " stamp e YOU", " stamp e 0 0", " stamp"} {
		f.Add(strconv.Itoa(now+1000) + rest)
	}
	f.Add(strconv.Itoa(now) + " stamp e 0")
	f.Add("99999999999999999999 stamp e 0")
	f.Fuzz(func(t *testing.T, text string) {
		lease, void := ReadLease(text, "ME", Moment{Millis: now, Era: "e"})
		var want store.Lease
		var wantVoid string
		if words := strings.SplitN(text, " ", 4); len(words) == 4 {
			until, isNumber := new(big.Int).SetString(words[0], 10)
			running := isNumber && until.Cmp(big.NewInt(now)) > 0 && until.Cmp(big.NewInt(now+10*LeaseMillis)) < 0
			if running && (words[2] == "e" || words[2] == SetEra) && regexp.MustCompile(`^[^\s\v]+$`).MatchString(words[3]) {
				want = store.Lease{Stamp: words[1], ForSet: words[2] == SetEra, Watched: words[3] == "1" || strings.Contains(words[3], "ME")}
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
		got := ReadOutcome(text, "stamp", Moment{Era: "e", Seq: 7})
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
	f.Add(Message{Verb: VerbDrop, Origin: "origin", Cache: "product", Body: "1 2 3"}.String())
	f.Add(Message{Verb: VerbClear, Origin: "origin", Cache: "product"}.String())
	f.Add("0 drop origin product 1")
	f.Fuzz(func(t *testing.T, text string) {
		if m, ok := ParseMessage(text); ok && (m.String() != text || strings.Contains(m.Verb+m.Origin+m.Cache, " ")) {
			t.Fatalf("%q was read as %#v", text, m)
		}
		want := Message{Verb: VerbDrop, Origin: "origin", Cache: "product", Body: text}
		if got, ok := ParseMessage(want.String()); !ok || got != want {
			t.Fatalf("%#v came back as %#v, %v", want, got, ok)
		}
	})
}
