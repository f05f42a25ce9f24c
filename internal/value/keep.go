package value

import "unsafe"

// This file turns parts of a decoder's input into memory that the value owns.

// keepText turns part of the input into a string.
func (d *decoder) keepText(b []byte) string {
	if len(b) >= d.keepFrom {
		return unsafe.String(&b[0], len(b))
	}
	return string(b)
}

// These keep small what one string can pin of the others: short strings go together, and all those of a small input.
const (
	shortText  = 64
	smallInput = 2 << 10
)

// setText sets a string, which must not be copied before the next settle.
func (d *decoder) setText(dst *string, b []byte) {
	if len(b) == 0 || len(b) > shortText && d.keepFrom > smallInput {
		*dst = d.keepText(b)
		return
	}
	if d.nBorrowed == len(d.borrowed) {
		d.settle()
	}
	*dst = unsafe.String(&b[0], len(b))
	d.borrowed[d.nBorrowed] = dst
	d.nBorrowed++
}

// settle moves the borrowed strings out of the input, unless they are nearly all of it.
func (d *decoder) settle() {
	total := 0
	for _, s := range d.borrowed[:d.nBorrowed] {
		total += len(*s)
	}
	if total >= d.keepFrom {
		d.nBorrowed = 0
		return
	}
	block := make([]byte, total)
	for _, s := range d.borrowed[:d.nBorrowed] {
		n := copy(block, *s)
		*s, block = unsafe.String(&block[0], n), block[n:]
	}
	d.nBorrowed = 0
}

// bytes turns part of the input into a slice that a value may own.
func (d *decoder) bytes(b []byte) []byte {
	if len(b) >= d.keepFrom {
		return b[:len(b):len(b)]
	}
	own := make([]byte, len(b))
	copy(own, b)
	return own
}
