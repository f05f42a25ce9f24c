// Package trace reads recorded cache traffic: one key a line, a table with a
// column of keys, or the output of "redis-cli MONITOR". Each may be plain, gzip
// or zstd.
package trace

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
)

// Request is one read in a trace.
type Request struct {
	Key    string
	Size   int64 // in bytes, if Sized
	Sized  bool
	Second int64 // Unix time, or 0 if the trace has no times
}

// Format is a kind of trace.
type Format string

// The formats. The zero Format is judged from the trace's first lines.
const (
	Lines   Format = "lines"
	CSV     Format = "csv"
	Monitor Format = "monitor"
)

// ErrNoKeyColumn reports a table whose keys cannot be told from its other columns.
var ErrNoKeyColumn = errors.New("no key column")

// Options says how to read a trace.
type Options struct {
	Format Format
	// Key and Size name a table's columns, in any case, or number them from 1 if
	// it has no header. They default to "key" and, if there is one, "size".
	Key, Size string
	// IgnoreSizes leaves a size column unread.
	IgnoreSizes bool
}

// Read is Options.Read with the defaults.
func Read(r io.Reader) iter.Seq2[Request, error] { return Options{}.Read(r) }

// Read yields the requests of a trace. Blank lines and the space around a key
// are ignored. It reads little further than the caller ranges, and an error is
// the last thing that it yields.
func (o Options) Read(r io.Reader) iter.Seq2[Request, error] {
	return func(yield func(Request, error) bool) {
		if err := o.read(r, func(r Request) bool { return yield(r, nil) }); err != nil {
			yield(Request{}, err)
		}
	}
}

func (o Options) read(r io.Reader, emit func(Request) bool) error {
	plain, err := decompress(r)
	if err != nil {
		return err
	}
	defer plain.Close()
	in := newLines(plain)
	head := in.peek()
	if len(head) == 0 {
		return in.err
	}

	named := o.Key != "" || o.Size != ""
	if o.Format == Monitor || o.Format == "" && looksLikeMonitor(head) {
		if named {
			return errors.New("MONITOR output has no columns to name")
		}
		return readMonitor(in, emit)
	}
	if o.Format == Lines {
		if named {
			return errors.New("a list of keys has no columns to name")
		}
		return readKeys(in, emit)
	}
	if t, ok, err := o.findTable(head); err != nil {
		return err
	} else if ok {
		return t.read(in, emit)
	}
	if named || o.Format == CSV || looksLikeTable(head) {
		return o.noKeyColumn(head)
	}
	return readKeys(in, emit)
}

// maxKey is far above any real key.
const maxKey = 64 << 10

func readKeys(in *lines, emit func(Request) bool) error {
	for in.next() {
		key := strings.TrimSpace(in.text)
		if len(key) > maxKey {
			return fmt.Errorf("line %d is longer than %d KiB: a trace has one key a line", in.number, maxKey>>10)
		}
		if !emit(Request{Key: key}) {
			return nil
		}
	}
	return in.err
}

// looksLikeTable reports whether reading whole lines as keys is likely a mistake.
func looksLikeTable(head []line) bool {
	if likelySeparator(head) != noSeparator {
		return true
	}
	// One column of numbers, under a heading.
	const enough = 8
	isText := func(l line) bool { return strings.Trim(l.text, "0123456789-\" \t") != "" }
	return len(head) > enough && isText(head[0]) && !slices.ContainsFunc(head[1:], isText)
}

// quote makes a trace's text safe for a terminal, and short.
func quote(text string) string {
	const most = 120
	if len(text) > most {
		return fmt.Sprintf("%q...", text[:most])
	}
	return fmt.Sprintf("%q", text)
}
