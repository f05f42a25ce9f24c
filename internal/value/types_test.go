package value

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
)

// product is a typical row, of about 1 KB encoded.
type product struct {
	ID          int64
	SKU         uuid.UUID
	Name        string
	Description string
	Price       float64
	Stock       int32
	Active      bool
	Created     time.Time
	Tags        []string
	Variants    []variant
}

type variant struct {
	ID    int64
	Color string
	Cents uint32
}

func sampleProduct() product {
	return product{
		ID: 123456, SKU: uuid.UUID{1, 2, 3}, Name: "Cast iron skillet, 28 cm",
		Description: strings.Repeat("Seasoned and ready. ", 32), Price: 39.9, Stock: 17, Active: true,
		Created:  time.Date(2026, 3, 4, 5, 6, 7, 8, time.UTC),
		Tags:     []string{"kitchen", "cookware", "iron", "sale", "oven-safe"},
		Variants: []variant{{1, "black", 3990}, {2, "red", 4290}, {3, "blue", 4290}, {4, "cream", 4490}},
	}
}

type node struct {
	N    int
	Next *node
	Kids []*node
}

// masked hides its content from every marshaler.
type masked struct{ secret *string }

func (masked) MarshalText() ([]byte, error)    { return []byte("***"), nil }
func (m *masked) UnmarshalText(b []byte) error { m.secret = new(string(b)); return nil }

// color is an enumeration whose values are compared by identity.
type color struct{ name *string }

var red = color{new("red")}

func (c color) MarshalText() ([]byte, error) { return []byte(*c.name), nil }

func (c *color) UnmarshalText(b []byte) error {
	if string(b) != "red" {
		return errors.New("unknown color " + string(b))
	}
	*c = red
	return nil
}

// locked can be encoded only by its marshaler, which forgets Note and Parent.
type locked struct {
	mu     sync.Mutex
	text   string
	Note   string
	Parent *locked
}

func (l *locked) MarshalBinary() ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.text == "SECRET" {
		return nil, errors.New("cannot marshal " + l.text)
	}
	return []byte(l.text), nil
}

func (l *locked) UnmarshalBinary(b []byte) error { l.text = string(b); return nil }

// viaJSON has the marshaler that go-redis asks for.
type viaJSON struct{ Any any }

func (v viaJSON) MarshalBinary() ([]byte, error)  { return json.Marshal(v.Any) }
func (v *viaJSON) UnmarshalBinary(b []byte) error { return json.Unmarshal(b, &v.Any) }

// envelope has a marshaler that knows what its any holds.
type envelope struct{ Any any }

func (v envelope) MarshalBinary() ([]byte, error) { return json.Marshal(v.Any) }

func (v *envelope) UnmarshalBinary(b []byte) error {
	var inner variant
	err := json.Unmarshal(b, &inner)
	v.Any = inner
	return err
}

func encode[V any](v V) ([]byte, error) {
	c, err := NewCodec[V]()
	if err != nil {
		return nil, err
	}
	return c.Append(nil, v)
}

func decode[V any](data []byte) (v V, err error) {
	c, err := NewCodec[V]()
	if err != nil {
		return v, err
	}
	return c.Decode(data)
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func stored[V any](t failer, v V) V {
	t.Helper()
	data, err := encode(v)
	if err == nil {
		v, err = decode[V](data)
	}
	if err != nil {
		t.Fatalf("%T: %v", v, err)
	}
	return v
}

func copyOf[V any](v V) (V, error) {
	clone, err := Copier[V]()
	if clone == nil {
		return v, err
	}
	return clone(v)
}

func copied[V any](t failer, v V) V {
	t.Helper()
	v, err := copyOf(v)
	if err != nil {
		t.Fatalf("%T: %v", v, err)
	}
	return v
}

func sizeOf[V any](v V) int64 {
	if size := Sizer[V](); size != nil {
		return size(v)
	}
	return 0
}

// keeps checks that each value survives being stored and being copied.
func keeps[V any](t failer, values ...V) {
	t.Helper()
	for _, v := range values {
		if got := stored(t, v); !reflect.DeepEqual(got, v) {
			t.Fatalf("stored %#v\n   got %#v", v, got)
		}
		if got := copied(t, v); !reflect.DeepEqual(got, v) {
			t.Fatalf("copied %#v\n   got %#v", v, got)
		}
		if n := sizeOf(v); n < 0 {
			t.Fatalf("size of %#v is %d", v, n)
		}
	}
}

func errOf[V any](_ V, err error) error { return err }

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("no error; want one with %q", parts)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
	if strings.Contains(err.Error(), "SECRET") || len(err.Error()) > 600 {
		t.Errorf("error is unfit for a log: %s", err)
	}
}
