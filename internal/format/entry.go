package format

import (
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/klauspost/compress/s2"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/store"
)

// An entry is a header and a value, in two fields, so that scripts never read values.
const (
	entryVersion = "1"

	FormRaw    = "raw"
	FormSnappy = "snappy"
	FormAbsent = "absent"
	// provisionalMark follows the form of an entry that may come from a lagging replica.
	provisionalMark = "?"

	// compressFrom is the size from which compression is worth its time.
	compressFrom = 4 << 10
	// MaxExpansion times the limit on stored values caps a decompressed one.
	MaxExpansion = 16
)

var (
	errCorrupt = errors.New("not an entry")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Header describes a stored value. Its times are milliseconds on Redis's clock.
type Header struct {
	KeepUntil       int64
	Era, Form       string
	Provisional     bool
	Checksum        int64
	Loaded, Expires int64
	TookMicros      int64
	Seq             int64 // of the latest tag invalidation before the load
	Tags            []string
}

func (h Header) String() string {
	b := strconv.AppendInt(make([]byte, 0, 112), h.KeepUntil, 10)
	for _, word := range [...]string{entryVersion, h.Era, h.Form} {
		b = append(append(b, ' '), word...)
	}
	if h.Provisional {
		b = append(b, provisionalMark...)
	}
	for _, n := range [...]int64{h.Checksum, h.Loaded, h.Expires, h.TookMicros, h.Seq} {
		b = strconv.AppendInt(append(b, ' '), n, 10)
	}
	for _, tag := range h.Tags {
		b = append(append(b, ' '), tag...)
	}
	return string(b)
}

// ParseHeader is the inverse of String.
func ParseHeader(text string) (h Header, ok bool) {
	var version string
	var n [6]string
	if !CutFields(text, &n[0], &version, &h.Era, &h.Form, &n[1], &n[2], &n[3], &n[4], &n[5]) || version != entryVersion {
		return h, false
	}
	h.Form, h.Provisional = strings.CutSuffix(h.Form, provisionalMark)
	if seq, tags, found := strings.Cut(n[5], " "); found {
		n[5], h.Tags = seq, strings.Split(tags, " ")
	}
	for i, field := range [...]*int64{&h.KeepUntil, &h.Checksum, &h.Loaded, &h.Expires, &h.TookMicros, &h.Seq} {
		// 43 bits of milliseconds reach the year 2248, and fit a Duration.
		v, err := strconv.ParseUint(n[i], 10, 43)
		if err != nil {
			return h, false
		}
		*field = int64(v)
	}
	return h, true
}

// Pack returns the stored form of e. memo is from before its load.
func Pack(e store.Entry, memo store.Memo, limit int) (Header, []byte, error) {
	const latest = 1<<43 - 1
	millis := func(t clock.Time) int64 { return min(latest, int64(t)/1e6+memo.Skew.Milliseconds()-1) }
	h := Header{
		KeepUntil: millis(e.KeepUntil), Era: memo.Era, Form: FormRaw, Seq: memo.Seq, Tags: e.Tags, Provisional: e.Provisional,
		Loaded: millis(e.Loaded), Expires: millis(e.Expires), TookMicros: e.Took.Microseconds(),
	}
	data := e.Data
	switch {
	case e.Absent:
		h.Form = FormAbsent
	case len(data) >= min(compressFrom, limit) && len(data)/MaxExpansion < limit:
		// A small saving is not worth decompressing on every read.
		if small := s2.EncodeSnappy(nil, data); len(small) < len(data)/8*7 || len(data) > limit {
			h.Form, data = FormSnappy, small
		}
	}
	if len(data) > limit {
		return h, nil, fmt.Errorf("%w: %d bytes, and MaxValueBytes is %d", store.ErrTooLarge, len(data), limit)
	}
	h.Checksum = int64(crc32.Checksum(data, castagnoli))
	return h, data, nil
}

// Unpack is the inverse of Pack. It takes over value's memory, which nothing else may hold.
// local converts a time on Redis's clock to ours.
func Unpack(h Header, value string, limit int, local func(millis int64) clock.Time) (store.Entry, error) {
	e := store.Entry{
		Data:   unsafe.Slice(unsafe.StringData(value), len(value)),
		Absent: h.Form == FormAbsent, Tags: h.Tags, Provisional: h.Provisional,
		Loaded: local(h.Loaded), Took: time.Duration(h.TookMicros) * time.Microsecond,
		Expires: local(h.Expires), KeepUntil: local(h.KeepUntil),
	}
	if len(value) == 1 {
		e.Data = []byte(value) // The runtime shares one-byte strings, in read-only memory.
	}
	if int64(crc32.Checksum(e.Data, castagnoli)) != h.Checksum {
		return e, errCorrupt
	}
	switch h.Form {
	case FormRaw, FormAbsent:
		return e, nil
	case FormSnappy:
		n, err := s2.DecodedLen(e.Data)
		if err != nil || n/MaxExpansion >= limit {
			return e, errCorrupt
		}
		e.Data, err = s2.Decode(nil, e.Data)
		return e, err
	}
	return e, errCorrupt
}
