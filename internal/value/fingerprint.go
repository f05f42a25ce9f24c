package value

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"
)

// Fingerprint returns a digest of V's shape: the names of its types, and the
// names, order and tags of its fields. It is the same on every machine.
func Fingerprint[V any]() string {
	h := sha256.New()
	planFor(reflect.TypeFor[V]()).describe(h, map[*plan]int{})
	return hex.EncodeToString(h.Sum(nil)[:8])
}

// describe leaves out sizes and offsets, which vary by machine, and the insides
// of well-known types, which vary by Go release.
func (p *plan) describe(w io.Writer, seen map[*plan]int) {
	write := func(parts ...any) { _, _ = fmt.Fprintln(w, parts...) } // a hash never fails
	if n, ok := seen[p]; ok {
		write("again", n)
		return
	}
	seen[p] = len(seen)
	write(p.typ.Kind(), stableName(p.typ), p.len, p.kind == kindTime)
	if p.kind == kindOpaque {
		write(p.typ)
	}
	if p.own != nil {
		write(p.own.name)
		if p.own.exact {
			write(p.own.typ)
			return
		}
	}
	if p.kind == kindStruct {
		// Empty fields too, which the plan skips but other codecs may not.
		for f := range p.typ.Fields() {
			write(f.Name, f.Anonymous, len(f.Tag), f.Tag)
		}
	}
	for _, part := range p.parts {
		part.describe(w, seen)
	}
	write("end")
}

// stableName returns t's name, with one spelling for json.RawMessage, which Go 1.27 made an alias of jsontext.Value.
func stableName(t reflect.Type) string {
	if t == reflect.TypeFor[json.RawMessage]() {
		return "RawMessage"
	}
	return strings.ReplaceAll(t.Name(), "encoding/json/jsontext.Value", "encoding/json.RawMessage") // in type arguments
}
