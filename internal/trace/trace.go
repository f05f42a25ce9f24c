// Package trace reads recorded cache traffic.
package trace

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine bounds the memory that a file with no line breaks can take.
const maxLine = 64 << 10

// Request is one read in a trace.
type Request struct {
	Key string
}

// Read yields the requests of a trace with one key a line, plain or gzipped.
// Blank lines and the space around a key are ignored. It reads no further than
// the caller ranges, and an error is the last thing that it yields.
func Read(r io.Reader) iter.Seq2[Request, error] {
	return func(yield func(Request, error) bool) {
		plain, err := decompress(r)
		if err != nil {
			yield(Request{}, err)
			return
		}
		for line, err := range lines(plain) {
			if !yield(Request{Key: string(line)}, err) {
				return
			}
		}
	}
}

func decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	magic, err := buffered.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(magic) != "\x1f\x8b" {
		return buffered, nil
	}
	plain, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, fmt.Errorf("damaged gzip header: %w", err)
	}
	return plain, nil
}

// lines yields the trimmed lines that are not blank, each valid until the next.
func lines(r io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
		scanner.Buffer(nil, maxLine)
		scanner.Split(scanLine)
		number := 1
		// After a read error the scanner still hands over the line that was
		// cut short, which is not a key.
		for ; scanner.Scan() && scanner.Err() == nil; number++ {
			line := bytes.TrimSpace(scanner.Bytes())
			if bytes.IndexByte(line, 0) >= 0 {
				yield(nil, fmt.Errorf("line %d has a NUL byte: a trace is UTF-8 text, plain or gzipped", number))
				return
			}
			if len(line) > 0 && !yield(line, nil) {
				return
			}
		}
		switch err := scanner.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			yield(nil, fmt.Errorf("line %d is longer than %d KiB: a trace has one key a line", number, maxLine>>10))
		case err != nil:
			yield(nil, fmt.Errorf("line %d: %w", number, err))
		}
	}
}

// scanLine is bufio.ScanLines, except that a lone CR ends a line too.
func scanLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 && i+1 < len(data) && data[i] == '\r' && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}
