package trace

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

const (
	separators = ",\t;| "
	// noSeparator is for a table of one column. The line reader refuses NUL,
	// and so does encoding/csv, so this is the unit separator.
	noSeparator = '\x1f'

	// sizeBits allows a size of a terabyte.
	sizeBits = 40
)

// table is the layout of a trace with columns.
type table struct {
	separator rune
	header    []string // nil if there is none
	start     int      // the number of the header's line
	width     int
	key, size int // size is -1 if there is none
}

func newCSV(r io.Reader, separator rune) *csv.Reader {
	c := csv.NewReader(r)
	c.Comma, c.FieldsPerRecord, c.ReuseRecord = separator, -1, true
	// Trimming would swallow the tab after an empty field.
	c.TrimLeadingSpace = separator != '\t'
	return c
}

// fields splits one line, and drops the empty fields at its end.
func fields(text string, separator rune) []string {
	c := newCSV(strings.NewReader(text), separator)
	c.LazyQuotes = true
	row, _ := c.Read() // a line that cannot be split has no fields
	return trimRow(row)
}

func trimRow(row []string) []string {
	for i := range row {
		row[i] = strings.TrimSpace(row[i])
	}
	for len(row) > 0 && row[len(row)-1] == "" {
		row = row[:len(row)-1]
	}
	return row
}

// likelySeparator returns the separator that splits the most lines, if that is
// at least half of them. A single space is too common in keys to count.
func likelySeparator(head []line) rune {
	best, most := noSeparator, (len(head)-1)/2
	for _, separator := range separators {
		split := 0
		for _, l := range head {
			if n := len(fields(l.text, separator)); n > 2 || n == 2 && separator != ' ' {
				split++
			}
		}
		if split > most && (separator != ' ' || best == noSeparator) {
			best, most = separator, split
		}
	}
	return best
}

func column(header []string, name string) int {
	return slices.IndexFunc(header, func(h string) bool { return strings.EqualFold(h, strings.TrimSpace(name)) })
}

// findTable looks for the header, which may have a title above it.
func (o Options) findTable(head []line) (t table, found bool, err error) {
	likely := likelySeparator(head)
	if key, err := strconv.Atoi(o.Key); err == nil {
		return o.numberedTable(key, likely, len(fields(head[0].text, likely)))
	}
	name := cmp.Or(o.Key, "key")
	candidates := []rune{likely}
	if likely == noSeparator {
		// In a list of keys, a later "key" is a key, and so is "key 1".
		if o.Key == "" {
			head = head[:1]
		}
		if o.Key != "" || column(fields(head[0].text, ' '), cmp.Or(o.Size, "size")) >= 0 {
			candidates = append(candidates, ' ')
		}
	}
	for _, separator := range candidates {
		for _, l := range head {
			header := fields(l.text, separator)
			t = table{separator, header, l.number, len(header), column(header, name), -1}
			if t.key < 0 {
				continue
			}
			if column(header[t.key+1:], name) >= 0 {
				return t, false, fmt.Errorf("line %d has two columns named %q", l.number, name)
			}
			if !o.IgnoreSizes {
				t.size = column(header, cmp.Or(o.Size, "size"))
			}
			if t.size < 0 && o.Size != "" {
				return t, false, fmt.Errorf("no size column: none is named %q in line %d, %s", o.Size, l.number, quote(l.text))
			}
			return t, true, nil
		}
	}
	return t, false, nil
}

func (o Options) numberedTable(key int, separator rune, width int) (table, bool, error) {
	size, err := strconv.Atoi(cmp.Or(o.Size, "0"))
	if err != nil {
		return table{}, false, errors.New("give both columns by name, or both by number")
	}
	if key < 1 || o.Size != "" && size < 1 || max(key, size) > width {
		return table{}, false, fmt.Errorf("the columns are numbered from 1 to %d", width)
	}
	return table{separator: separator, width: width, key: key - 1, size: size - 1}, true, nil
}

func (o Options) noKeyColumn(head []line) error {
	separator := likelySeparator(head)
	first := head[max(0, slices.IndexFunc(head, func(l line) bool { return len(fields(l.text, separator)) > 1 }))]
	return fmt.Errorf("%w: this seems to be a table, but nothing is named %q in line %d, %s",
		ErrNoKeyColumn, cmp.Or(o.Key, "key"), first.number, quote(first.text))
}

func (t table) read(in *lines, emit func(Request) bool) error {
	for t.header != nil && in.next() && in.number < t.start {
		continue
	}
	c := newCSV(&lineFeed{in: in}, t.separator)
	for {
		row, err := c.Read()
		if err != nil {
			if syntax, ok := errors.AsType[*csv.ParseError](err); ok && in.err == nil {
				return fmt.Errorf("line %d is not CSV: %w", in.number-(syntax.Line-syntax.StartLine), syntax.Err)
			}
			return in.err
		}
		// Spreadsheets save empty rows, and files that were joined repeat the header.
		filled := trimRow(row)
		if len(filled) == 0 || t.width > 1 && slices.EqualFunc(filled, t.header, strings.EqualFold) {
			continue
		}
		// A separator inside an unquoted field would shift the columns.
		if len(row) < t.width || len(filled) > t.width {
			return fmt.Errorf("line %d has %d columns, not %d: %s", in.number, len(row), t.width, quote(in.text))
		}
		request, err := t.request(row)
		if err != nil {
			return fmt.Errorf("line %d: %w", in.number, err)
		}
		if !emit(request) {
			return nil
		}
	}
}

func (t table) request(row []string) (Request, error) {
	r := Request{Key: row[t.key], Sized: t.size >= 0}
	if r.Key == "" {
		return r, errors.New("the key is empty")
	}
	if r.Sized {
		// Data frames write 512.0. Any other fraction may be a group of thousands.
		size, err := strconv.ParseUint(strings.TrimSuffix(row[t.size], ".0"), 10, sizeBits)
		if err != nil {
			return r, fmt.Errorf("the size %s is not a number of bytes in plain digits, below 1 TiB", quote(row[t.size]))
		}
		r.Size = int64(size)
	}
	return r, nil
}
