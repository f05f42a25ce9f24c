package keys

import (
	"encoding"
	"encoding/hex"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unsafe"
)

type form uint8

const (
	formString form = iota
	formInt
	formUint
	formBool
	formBytes
	formText
)

// part is one field of a key. It is reached by offset, so unexported fields count too.
type part struct {
	name   string
	form   form
	typ    reflect.Type
	offset uintptr
	// valid is the offset of the Valid field that goes with it, or 0.
	valid uintptr
}

type textMarshaler interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

// flatten lists the parts of t, which is the field called name at offset in the key.
func flatten(t reflect.Type, name string, offset uintptr) ([]part, error) {
	if f, ok := formOf(t); ok {
		return []part{{name: name, form: f, typ: t, offset: offset}}, nil
	}
	if t.Kind() != reflect.Struct {
		what := "it"
		if name != "" {
			what = fmt.Sprintf("field %s (%v)", name[1:], t)
		}
		return nil, fmt.Errorf("%s is not a string, an integer, a bool, a byte array, a text marshaler or a struct of those", what)
	}
	var parts []part
	for field := range t.Fields() {
		if field.Name == "_" {
			continue
		}
		inner, err := flatten(field.Type, name+"."+field.Name, offset+field.Offset)
		if err != nil {
			return nil, err
		}
		parts = append(parts, inner...)
	}
	// sql.NullInt64, pgtype.UUID and the like stand for one column, so their text must be that column's.
	if _, valuer := t.MethodByName("Value"); valuer && len(parts) == 2 && parts[1].name == name+".Valid" && parts[1].form == formBool {
		parts[0].valid = parts[1].offset
		return parts[:1], nil
	}
	return parts, nil
}

func formOf(t reflect.Type) (form, bool) {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String:
		return formString, true
	case t.Kind() == reflect.Bool:
		return formBool, true
	case zero.CanInt():
		return formInt, true
	case zero.CanUint():
		return formUint, true
	case marshalsItself(t):
		return formText, true
	}
	return formBytes, t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8
}

// marshalsItself ignores methods promoted from an embedded field: they would leave out the other fields.
func marshalsItself(t reflect.Type) bool {
	marshals := func(t reflect.Type) bool { return reflect.PointerTo(t).Implements(reflect.TypeFor[textMarshaler]()) }
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if field.Anonymous && marshals(field.Type) {
				return false
			}
		}
	}
	return marshals(t)
}

func (p part) in(key unsafe.Pointer) reflect.Value {
	return reflect.NewAt(p.typ, unsafe.Add(key, p.offset)).Elem()
}

func (p part) format(key unsafe.Pointer) (string, error) {
	if p.valid != 0 && !*(*bool)(unsafe.Add(key, p.valid)) {
		return "", fmt.Errorf("field %s is NULL", p.name[1:])
	}
	if p.form == formString {
		return *(*string)(unsafe.Add(key, p.offset)), nil
	}
	switch v := p.in(key); p.form {
	case formInt:
		return strconv.FormatInt(v.Int(), 10), nil
	case formUint:
		return strconv.FormatUint(v.Uint(), 10), nil
	case formBool:
		return strconv.FormatBool(v.Bool()), nil
	case formBytes:
		s := hex.EncodeToString(v.Bytes())
		if v.Len() == 16 { // As databases print a UUID.
			s = s[:8] + "-" + s[8:12] + "-" + s[12:16] + "-" + s[16:20] + "-" + s[20:]
		}
		return s, nil
	default:
		text, err := v.Addr().Interface().(textMarshaler).MarshalText()
		return string(text), err
	}
}

func (p part) parse(key unsafe.Pointer, text string) error {
	if p.valid != 0 {
		*(*bool)(unsafe.Add(key, p.valid)) = true
	}
	switch v := p.in(key); p.form {
	case formString:
		v.SetString(text)
		return nil
	case formInt:
		n, err := strconv.ParseInt(text, 10, p.typ.Bits())
		v.SetInt(n)
		return err
	case formUint:
		n, err := strconv.ParseUint(text, 10, p.typ.Bits())
		v.SetUint(n)
		return err
	case formBool:
		b, err := strconv.ParseBool(text)
		v.SetBool(b)
		return err
	case formBytes:
		b, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
		if err == nil && len(b) != v.Len() {
			err = fmt.Errorf("%d bytes for a %v", len(b), p.typ)
		}
		copy(v.Bytes(), b)
		return err
	default:
		return v.Addr().Interface().(textMarshaler).UnmarshalText([]byte(text))
	}
}
