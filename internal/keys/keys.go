// Package keys turns typed keys into the text that Redis and messages carry, and back.
//
// A key is a row of parts, one for each field. Parts are escaped and joined with
// colons, so struct{Tenant string; ID int64} reads "acme:42".
package keys

import (
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"unsafe"
)

// MaxLen is the most bytes that a key's parts may add up to, before escaping.
const MaxLen = 4096

var errTooLong = fmt.Errorf("key is longer than the limit of %d bytes; use a digest of it, such as its SHA-256", MaxLen)

func errUnstable(key any) error {
	return fmt.Errorf("key of type %T does not decode to itself from its MarshalText; "+
		"use a string or an integer (for a time.Time: UTC(), or Unix seconds)", key)
}

// Codec encodes and decodes keys of type K.
type Codec[K comparable] struct {
	parts []part
	// strings holds the offsets of the string parts, so that Check can measure a key without encoding it.
	strings []uintptr
	// fixedLen bounds the length of all other parts together.
	fixedLen int
	// marshals is set if a part may be NULL or runs the user's code, so that it must be verified.
	marshals bool
}

// New returns the codec for K, or an error that names the field that cannot be part of a key.
func New[K comparable]() (*Codec[K], error) {
	t := reflect.TypeFor[K]()
	parts, err := flatten(t, "", 0)
	if err != nil {
		return nil, fmt.Errorf("key type %v: %w", t, err)
	}
	c := &Codec[K]{parts: parts}
	for _, p := range parts {
		c.marshals = c.marshals || p.valid != 0
		switch p.form {
		case formString:
			c.strings = append(c.strings, p.offset)
		case formText:
			c.marshals = true
		default:
			c.fixedLen += 2*int(p.typ.Size()) + 4
		}
	}
	return c, nil
}

// Shape names the parts in order. Builds whose shapes differ may mean different things by one text.
func (c *Codec[K]) Shape() string {
	names := make([]string, len(c.parts))
	for i, p := range c.parts {
		names[i] = p.name
	}
	return strings.Join(names, ":")
}

// Check returns the error that Encode would, and costs almost nothing for ordinary keys.
func (c *Codec[K]) Check(key K) error {
	n := c.fixedLen
	for _, offset := range c.strings {
		n += len(*(*string)(unsafe.Add(unsafe.Pointer(&key), offset)))
	}
	if n <= MaxLen && !c.marshals {
		return nil
	}
	_, err := c.Encode(key)
	return err
}

// Encode returns the key's text. No two keys have the same one.
func (c *Codec[K]) Encode(key K) (string, error) {
	var scratch [96]byte
	out, n := scratch[:0], 0
	for i, p := range c.parts {
		text, err := p.format(unsafe.Pointer(&key))
		if err != nil {
			return "", fmt.Errorf("key of type %T: %w", key, err)
		}
		if n += len(text); n > MaxLen {
			return "", errTooLong
		}
		if i > 0 {
			out = append(out, ':')
		}
		out = appendEscaped(out, text)
	}
	text := string(out)
	if c.marshals {
		// Other processes find their copy by decoding this text; if that gave another key, they would miss invalidations.
		if back, err := c.Decode(text); err != nil || back != key {
			return "", errUnstable(key)
		}
	}
	return text, nil
}

// Decode is the inverse of Encode. It fails on text that no key of type K has.
func (c *Codec[K]) Decode(text string) (K, error) {
	var key, zero K
	for i, p := range c.parts {
		field, rest, more := strings.Cut(text, ":")
		if more != (i < len(c.parts)-1) {
			return zero, errors.New("wrong number of parts")
		}
		field, err := url.PathUnescape(field)
		if err != nil {
			return zero, err
		}
		if err := p.parse(unsafe.Pointer(&key), field); err != nil {
			return zero, err
		}
		text = rest
	}
	return key, nil
}

// appendEscaped percent-encodes the separators of keys and messages, and the braces
// that would pin keys to one cluster slot. The set is fixed: it is part of the stored format.
func appendEscaped(dst []byte, s string) []byte {
	const digits = "0123456789ABCDEF"
	for i := range len(s) {
		switch b := s[i]; {
		case b <= ' ', b == 0x7f, b == '%', b == ':', b == '{', b == '}':
			dst = append(dst, '%', digits[b>>4], digits[b&15])
		default:
			dst = append(dst, b)
		}
	}
	return dst
}
