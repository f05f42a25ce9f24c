package value

import (
	"unicode/utf8"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

// Scalars are most of any value, so loops over fields and elements handle them
// directly, and the bytes travel in registers rather than through a struct.

// scalar reports whether p is a bool, a number or a string.
func (p *plan) scalar() bool { return p.kind >= kindBool && p.kind <= kindString }

func (p *plan) appendScalar(out []byte, addr unsafe.Pointer) []byte {
	switch p.kind {
	case kindBool:
		return msgp.AppendBool(out, *(*bool)(addr))
	case kindInt:
		return msgp.AppendInt64(out, signExtend(loadBits(addr, p.size), p.size))
	case kindUint:
		return msgp.AppendUint64(out, loadBits(addr, p.size))
	case kindFloat:
		return appendFloat(out, addr, p.size)
	case kindComplex:
		half := p.size / 2
		return appendFloat(appendFloat(msgp.AppendArrayHeader(out, 2), addr, half), unsafe.Add(addr, half), half)
	default:
		return appendText(out, *(*string)(addr))
	}
}

func appendFloat(out []byte, addr unsafe.Pointer, size uintptr) []byte {
	if size == 4 {
		return msgp.AppendFloat32(out, *(*float32)(addr))
	}
	return msgp.AppendFloat64(out, *(*float64)(addr))
}

// appendText writes invalid UTF-8 as bin, since other readers reject it in a str.
func appendText(out []byte, s string) []byte {
	if utf8.ValidString(s) {
		return msgp.AppendString(out, s)
	}
	return append(msgp.AppendBytesHeader(out, uint32(len(s))), s...)
}

// scalar decodes from the start of in, and returns the rest.
func (d *decoder) scalar(p *plan, addr unsafe.Pointer, in []byte) ([]byte, bool) {
	switch p.kind {
	case kindBool:
		b, rest, err := msgp.ReadBoolBytes(in)
		*(*bool)(addr) = b
		return rest, err == nil
	case kindInt:
		i, rest, err := msgp.ReadInt64Bytes(in)
		storeBits(addr, p.size, uint64(i))
		return rest, err == nil && signExtend(uint64(i), p.size) == i
	case kindUint:
		u, rest, err := msgp.ReadUint64Bytes(in)
		storeBits(addr, p.size, u)
		return rest, err == nil && loadBits(addr, p.size) == u
	case kindFloat:
		return readFloat(in, addr, p.size)
	case kindComplex:
		half := p.size / 2
		n, rest, err := msgp.ReadArrayHeaderBytes(in)
		rest, realOK := readFloat(rest, addr, half)
		rest, ok := readFloat(rest, unsafe.Add(addr, half), half)
		return rest, err == nil && n == 2 && realOK && ok
	default:
		b, rest, ok := readRaw(in)
		d.setText((*string)(addr), b)
		return rest, ok
	}
}

func readFloat(in []byte, addr unsafe.Pointer, size uintptr) (rest []byte, ok bool) {
	var err error
	if size == 4 {
		*(*float32)(addr), rest, err = msgp.ReadFloat32Bytes(in)
	} else {
		*(*float64)(addr), rest, err = msgp.ReadFloat64Bytes(in)
	}
	return rest, err == nil
}

// readRaw reads a str or a bin, and returns it as part of in.
func readRaw(in []byte) (b, rest []byte, ok bool) {
	// Asking msgp for the wrong type would allocate an error.
	const fixstr, fixstrMax, str8, str32, bin8, bin32 = 0xa0, 0xbf, 0xd9, 0xdb, 0xc4, 0xc6
	var err error
	switch {
	case len(in) == 0:
		return nil, in, false
	case in[0] >= fixstr && in[0] <= fixstrMax, in[0] >= str8 && in[0] <= str32:
		b, rest, err = msgp.ReadStringZC(in)
	case in[0] >= bin8 && in[0] <= bin32:
		b, rest, err = msgp.ReadBytesZC(in)
	default:
		return nil, in, false
	}
	return b, rest, err == nil
}

// loadBits reads an integer of the given size.
func loadBits(addr unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 1:
		return uint64(*(*uint8)(addr))
	case 2:
		return uint64(*(*uint16)(addr))
	case 4:
		return uint64(*(*uint32)(addr))
	default:
		return *(*uint64)(addr)
	}
}

// storeBits writes the low bits of u as an integer of the given size.
func storeBits(addr unsafe.Pointer, size uintptr, u uint64) {
	switch size {
	case 1:
		*(*uint8)(addr) = uint8(u)
	case 2:
		*(*uint16)(addr) = uint16(u)
	case 4:
		*(*uint32)(addr) = uint32(u)
	default:
		*(*uint64)(addr) = u
	}
}

func signExtend(u uint64, size uintptr) int64 {
	shift := 64 - 8*size
	return int64(u<<shift) >> shift
}
