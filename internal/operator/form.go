package operator

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/larder/larder/internal/keys"
)

// The commands do not know a key's type, so they compare its form with what Redis holds.

// checkForm refuses a key that Redis lacks, if the cache's other keys suggest that it is a slip. example may be empty.
func (c *Conn) checkForm(ctx context.Context, key Key, example string) error {
	const anyway = "To send it as typed, add --literal"
	if other := c.heldSpelling(ctx, key); other != "" {
		return fmt.Errorf("%w. Redis has no %s, but it has another spelling:\n  larder invalidate %s\n%s",
			ErrAmbiguous, ShellKey(key.Record), ShellKey(other), anyway)
	}
	if example != "" && strings.Count(example, ":") != strings.Count(key.Record, ":") {
		return fmt.Errorf("%w. %s has a different number of fields from this cache's %s. Give all the fields of one key, or several whole Redis keys.\n%s",
			ErrAmbiguous, ShellKey(key.Record), ShellKey(example), anyway)
	}
	return nil
}

// heldSpelling returns a record that Redis holds, and that is the key's with one field respelled, or all. It is empty if there is none.
func (c *Conn) heldSpelling(ctx context.Context, key Key) string {
	all := slices.Clone(key.Fields)
	var spellings [][]string
	for i, field := range key.Fields {
		if all[i] = respell(field); all[i] != field {
			spellings = append(spellings, slices.Concat(key.Fields[:i], all[i:i+1], key.Fields[i+1:]))
		}
	}
	if len(spellings) > 1 {
		spellings = append(spellings, all)
	}
	for _, fields := range spellings {
		if other, err := newKey(key.Cache, fields); err == nil && c.Client.Exists(ctx, other.Record).Val() > 0 {
			return other.Record
		}
	}
	return ""
}

// respell writes what looks like a number, a UUID or a digest as a cache would, and drops the space that pasting leaves around a field.
func respell(field string) string {
	field = strings.TrimSpace(field)
	if n, err := strconv.ParseInt(field, 10, 64); err == nil {
		return strconv.FormatInt(n, 10)
	}
	switch b, err := hex.DecodeString(strings.ReplaceAll(field, "-", "")); {
	case err != nil || len(b) < 16:
		return field
	case len(b) == 16:
		text, _ := keys.EncodeAny([16]byte(b)) // Every array of bytes has a text.
		return text
	default:
		return hex.EncodeToString(b)
	}
}
