package keys

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
)

var partsByType sync.Map // of reflect.Type to []part

// Parts returns the unescaped parts of a key of any type that New accepts. A []string stands for its parts.
func Parts(key any) ([]string, error) {
	texts, given := key.([]string)
	if !given {
		var err error
		if texts, err = partsOf(key); err != nil {
			return nil, err
		}
	}
	n := 0
	for _, text := range texts {
		n += len(text)
	}
	if n > MaxLen {
		return nil, errTooLong
	}
	return texts, nil
}

func partsOf(key any) ([]string, error) {
	if key == nil {
		return nil, errors.New("key is nil")
	}
	t := reflect.TypeOf(key)
	known, ok := partsByType.Load(t)
	if !ok {
		parts, err := flatten(t, "", 0)
		if err != nil {
			return nil, fmt.Errorf("key type %v: %w", t, err)
		}
		known, _ = partsByType.LoadOrStore(t, parts)
	}

	parts, addressable, back := known.([]part), reflect.New(t), reflect.New(t)
	addressable.Elem().Set(reflect.ValueOf(key))
	texts := make([]string, len(parts))
	for i, p := range parts {
		var err error
		if texts[i], err = p.format(addressable.UnsafePointer()); err != nil {
			return nil, fmt.Errorf("key of type %v: %w", t, err)
		}
		if p.form == formText && (p.parse(back.UnsafePointer(), texts[i]) != nil ||
			!p.typ.Comparable() || !p.in(back.UnsafePointer()).Equal(p.in(addressable.UnsafePointer()))) {
			return nil, errUnstable(key)
		}
	}
	return texts, nil
}

// EncodeAny is Codec.Encode for a key whose type is known only at run time.
func EncodeAny(key any) (string, error) {
	texts, err := Parts(key)
	var out []byte
	for i, text := range texts {
		if i > 0 {
			out = append(out, ':')
		}
		out = appendEscaped(out, text)
	}
	return string(out), err
}
