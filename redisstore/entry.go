package redisstore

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
// docs/design.md describes the format.
const (
	entryVersion = "1"

	formRaw    = "raw"
	formSnappy = "snappy"
	formAbsent = "absent"
	// provisionalMark follows the form of an entry that may come from a lagging replica.
	provisionalMark = "?"

	// compressFrom is the size from which compression is worth its time.
	compressFrom = 4 << 10
	// maxExpansion times the limit on stored values caps a decompressed one.
	maxExpansion = 16
)

var (
	errCorrupt = errors.New("not an entry")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// header describes a stored value. Its times are milliseconds on Redis's clock.
type header struct {
	keepUntil       int64
	era, form       string
	provisional     bool
	checksum        int64
	loaded, expires int64
	tookMicros      int64
	seq             int64 // of the latest tag invalidation before the load
	tags            []string
}

func (h header) String() string {
	b := strconv.AppendInt(make([]byte, 0, 112), h.keepUntil, 10)
	for _, word := range [...]string{entryVersion, h.era, h.form} {
		b = append(append(b, ' '), word...)
	}
	if h.provisional {
		b = append(b, provisionalMark...)
	}
	for _, n := range [...]int64{h.checksum, h.loaded, h.expires, h.tookMicros, h.seq} {
		b = strconv.AppendInt(append(b, ' '), n, 10)
	}
	for _, tag := range h.tags {
		b = append(append(b, ' '), tag...)
	}
	return string(b)
}

func parseHeader(text string) (h header, ok bool) {
	var version string
	var n [6]string
	if !cutFields(text, &n[0], &version, &h.era, &h.form, &n[1], &n[2], &n[3], &n[4], &n[5]) || version != entryVersion {
		return h, false
	}
	h.form, h.provisional = strings.CutSuffix(h.form, provisionalMark)
	if seq, tags, found := strings.Cut(n[5], " "); found {
		n[5], h.tags = seq, strings.Split(tags, " ")
	}
	for i, field := range [...]*int64{&h.keepUntil, &h.checksum, &h.loaded, &h.expires, &h.tookMicros, &h.seq} {
		// 43 bits of milliseconds reach the year 2248, and fit a Duration.
		v, err := strconv.ParseUint(n[i], 10, 43)
		if err != nil {
			return h, false
		}
		*field = int64(v)
	}
	return h, true
}

// pack returns the stored form of e. memo is from before its load.
func pack(e store.Entry, memo store.Memo, limit int) (header, []byte, error) {
	const latest = 1<<43 - 1
	millis := func(t clock.Time) int64 { return min(latest, int64(t)/1e6+memo.Skew.Milliseconds()-1) }
	h := header{
		keepUntil: millis(e.KeepUntil), era: memo.Era, form: formRaw, seq: memo.Seq, tags: e.Tags, provisional: e.Provisional,
		loaded: millis(e.Loaded), expires: millis(e.Expires), tookMicros: e.Took.Microseconds(),
	}
	data := e.Data
	switch {
	case e.Absent:
		h.form = formAbsent
	case len(data) >= min(compressFrom, limit) && len(data)/maxExpansion < limit:
		// A small saving is not worth decompressing on every read.
		if small := s2.EncodeSnappy(nil, data); len(small) < len(data)/8*7 || len(data) > limit {
			h.form, data = formSnappy, small
		}
	}
	if len(data) > limit {
		return h, nil, fmt.Errorf("%w: %d bytes, and MaxValueBytes is %d", store.ErrTooLarge, len(data), limit)
	}
	h.checksum = int64(crc32.Checksum(data, castagnoli))
	return h, data, nil
}

// unpack is the inverse of pack. It takes over value's memory, which nothing else may hold.
// local converts a time on Redis's clock to ours.
func unpack(h header, value string, limit int, local func(millis int64) clock.Time) (store.Entry, error) {
	e := store.Entry{
		Data:   unsafe.Slice(unsafe.StringData(value), len(value)),
		Absent: h.form == formAbsent, Tags: h.tags, Provisional: h.provisional,
		Loaded: local(h.loaded), Took: time.Duration(h.tookMicros) * time.Microsecond,
		Expires: local(h.expires), KeepUntil: local(h.keepUntil),
	}
	if len(value) == 1 {
		e.Data = []byte(value) // The runtime shares one-byte strings, in read-only memory.
	}
	if int64(crc32.Checksum(e.Data, castagnoli)) != h.checksum {
		return e, errCorrupt
	}
	switch h.form {
	case formRaw, formAbsent:
		return e, nil
	case formSnappy:
		n, err := s2.DecodedLen(e.Data)
		if err != nil || n/maxExpansion >= limit {
			return e, errCorrupt
		}
		e.Data, err = s2.Decode(nil, e.Data)
		return e, err
	}
	return e, errCorrupt
}
