package value

import (
	"container/list"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
)

const protobufModule = "google.golang.org/protobuf/"

// recognize handles the types whose structure is not the whole story. It
// reports whether the plan is complete, so that the type is not looked into.
func (p *plan) recognize() bool {
	t := p.typ
	switch {
	case is[time.Time](t):
		p.kind = kindTime
	case is[netip.Addr](t):
		p.standard(reflect.TypeFor[netip.Addr](), &textForm)
	case is[big.Int](t):
		p.standard(bigIntType, &gobForm) // reading text takes quadratic time
		return false
	case is[big.Rat](t):
		p.standard(reflect.TypeFor[big.Rat](), &gobForm)
		return false
	case is[big.Float](t):
		p.standard(reflect.TypeFor[big.Float](), &gobForm) // text would lose the precision
		return false
	case t == reflect.TypeFor[*time.Location]():
		p.standard(t, &locationForm)
	case isImmutable(t):
		p.noEncode = "has meaning only in this process"
	case isSyncState(t):
		p.refuse("is a lock or other synchronization state")
	case is[strings.Builder](t), is[list.List](t), is[time.Location](t):
		p.refuse("depends on its own address")
	case is[slog.Value](t):
		p.refuse("hides its strings and groups behind pointers to their first elements")
	case strings.HasPrefix(t.PkgPath(), protobufModule+"internal/") && t.Kind() == reflect.Struct:
		p.refuse("is protobuf's internal state; use larderproto.Codec")
	case slices.Contains(wrappers[:], t):
		p.wrapper = true
		return false
	case isMessage(t):
		p.message = true
		p.noEncode = "is a protobuf message; use larderproto.Codec"
		if _, lazy := t.FieldByName("XXX_lazyUnmarshalInfo"); lazy {
			p.noCopy = "is a protobuf message with lazy fields; use larderproto.Codec"
		}
		return false
	default:
		return false
	}
	return true
}

// standard makes the plan encode with the marshaler of std, which is known to be exact.
func (p *plan) standard(std reflect.Type, f *form) {
	p.own = &marshaler{form: f, typ: std, exact: true}
	p.ownEncode = true
}

// is reports whether t is the struct T or is defined from it, as in "type Date time.Time".
func is[T any](t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.ConvertibleTo(reflect.TypeFor[T]())
}

// isImmutable reports whether copies must share t's target, which never
// changes and may be compared by identity.
func isImmutable(t reflect.Type) bool {
	switch t {
	case reflect.TypeFor[*regexp.Regexp](), reflect.TypeOf(errors.ErrUnsupported), reflect.TypeOf(t):
		return true
	}
	// By its field, so that types defined from a unique.Handle count too.
	return t.Kind() == reflect.Struct && t.NumField() == 1 && t.Field(0).PkgPath == "unique"
}

// wrappers are the standard library's errors that hold only text and other errors.
var wrappers = [...]reflect.Type{
	reflect.TypeOf(fmt.Errorf("%w", errors.ErrUnsupported)),
	reflect.TypeOf(fmt.Errorf("%w%w", errors.ErrUnsupported, errors.ErrUnsupported)),
	reflect.TypeOf(errors.Join(errors.ErrUnsupported, errors.ErrUnsupported)),
}

// unchanging reports whether nothing in err can be changed. Copies share such
// an error, since it may be a sentinel, which errors.Is knows by its address.
func unchanging(err error) bool {
	if err == nil {
		return true
	}
	if p := planFor(reflect.TypeOf(err)); !p.wrapper {
		return p.flat
	}
	if many, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(many.Unwrap(), func(e error) bool { return !unchanging(e) })
	}
	return unchanging(errors.Unwrap(err))
}

func isSyncState(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || t.NumField() == 0 {
		return false
	}
	switch t.Field(t.NumField() - 1).PkgPath {
	case "sync", "sync/atomic", "internal/sync":
		return true
	}
	return false
}

func isMessage(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() > 0 && isMessageState(t.Field(0).Type)
}

func isMessageState(t reflect.Type) bool {
	return t.Name() == "MessageState" && t.PkgPath() == protobufModule+"internal/impl"
}

// isMessageCache reports whether protobuf fills the field on demand, even while
// the message is only being read. Zero is always a valid value for it.
func isMessageCache(f reflect.StructField) bool {
	return isMessageState(f.Type) || f.Name == "sizeCache"
}

// isExtensions reports whether p is the map of a message's extensions. It is
// refused only when it has some, or no message that allows them could be copied.
func (p *plan) isExtensions() bool {
	return p.kind == kindMap && strings.HasPrefix(p.elem.typ.PkgPath(), protobufModule+"internal/")
}
