package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxLine bounds the memory that a file with no line breaks can take.
	// MONITOR prints whole values, at up to four characters a byte.
	maxLine = 64 << 20

	// The format is judged from this much of a trace.
	headLines, headBytes = 64, 1 << 20
)

func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch magic := string(start); {
	case strings.HasPrefix(magic, "\x1f\x8b"):
		plain, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("damaged gzip header: %w", err)
		}
		return plain, nil
	case magic == "\x28\xb5\x2f\xfd", magic == "\x50\x2a\x4d\x18": // pzstd starts with a skippable frame
		plain, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return plain.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

type line struct {
	text   string
	number int
}

// lines steps through the lines that are not blank.
type lines struct {
	line       // the current one
	err  error // why next returned false, unless the trace has ended

	scanner  *bufio.Scanner
	ahead    []line // peeked at, and still to come
	scanned  int    // lines, blank ones too
	searched int    // bytes of the next line known to hold no line break
}

func newLines(r io.Reader) *lines {
	l := &lines{scanner: bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))}
	l.scanner.Buffer(nil, maxLine)
	l.scanner.Split(l.split)
	return l
}

// peek returns the first lines, and leaves them for next.
func (l *lines) peek() []line {
	for size := 0; len(l.ahead) < headLines && size < headBytes && l.scan(); size += len(l.text) {
		l.ahead = append(l.ahead, l.line)
	}
	return l.ahead
}

func (l *lines) next() bool {
	if len(l.ahead) == 0 {
		return l.scan()
	}
	l.line, l.ahead = l.ahead[0], l.ahead[1:]
	return true
}

func (l *lines) scan() bool {
	if l.err != nil {
		return false
	}
	// After a read error the scanner still hands over the line that was cut
	// short, which is not a key.
	for l.scanner.Scan() && l.scanner.Err() == nil {
		l.scanned++
		// Files that were joined each bring their own byte-order mark.
		text := strings.TrimPrefix(l.scanner.Text(), "\ufeff")
		if strings.IndexByte(text, 0) >= 0 {
			l.err = fmt.Errorf("line %d has a NUL byte: a trace is UTF-8 text, plain, gzip or zstd", l.scanned)
			return false
		}
		if strings.TrimSpace(text) != "" {
			l.line = line{text, l.scanned}
			return true
		}
	}
	switch err := l.scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		l.err = fmt.Errorf("line %d is longer than %d MiB", l.scanned+1, maxLine>>20)
	case err != nil:
		l.err = fmt.Errorf("line %d: %w", l.scanned+1, err)
	}
	return false
}

// split is bufio.ScanLines, except that a lone CR ends a line too, and that a
// long line is searched only once.
func (l *lines) split(data []byte, atEOF bool) (advance int, text []byte, err error) {
	end := len(data)
	if i := bytes.IndexAny(data[l.searched:], "\r\n"); i >= 0 {
		end = l.searched + i
	}
	rest := data[end:]
	if !atEOF && (len(rest) == 0 || string(rest) == "\r") || len(data) == 0 {
		l.searched = end
		return 0, nil, nil
	}
	l.searched = 0
	if bytes.HasPrefix(rest, []byte("\r\n")) {
		return end + 2, data[:end], nil
	}
	return min(end+1, len(data)), data[:end], nil
}

// lineFeed gives out at most one line a Read, so that a buffered reader on top
// takes none early and the current line's number stays right.
type lineFeed struct {
	in   *lines
	rest string
}

func (f *lineFeed) Read(p []byte) (int, error) {
	if f.rest == "" {
		if !f.in.next() {
			return 0, io.EOF
		}
		f.rest = f.in.text + "\n"
	}
	n := copy(p, f.rest)
	f.rest = f.rest[n:]
	return n, nil
}
