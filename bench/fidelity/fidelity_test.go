// Package fidelity checks the default codec and copier against libraries that
// stay out of Larder's own go.mod.
package fidelity

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"gorm.io/gorm"

	"github.com/larder/larder/internal/value"
)

// both returns v as it comes back from the codec and from the copier.
func both[V any](t *testing.T, v V) []V {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	codec, err := value.NewCodec[V]()
	must(err)
	data, err := codec.Append(nil, v)
	must(err)
	stored, err := codec.Decode(data)
	must(err)
	clone, err := value.Copier[V]()
	must(err)
	copied, err := clone(v)
	must(err)
	return []V{stored, copied}
}

// These two have the shapes of GORM's datatypes.Date and datatypes.JSONType.
type (
	date            time.Time
	jsonType[T any] struct{ data T }
)

func (d date) GobEncode() ([]byte, error) { return time.Time(d).GobEncode() }
func (d *date) GobDecode(b []byte) error  { return (*time.Time)(d).GobDecode(b) }

type customer struct {
	gorm.Model
	Password string `json:"-"`
	Born     date
	Settings jsonType[map[string]any]
	Orders   []order
}

type order struct {
	gorm.Model
	Customer *customer
	Total    decimal.Decimal
	Discount decimal.NullDecimal
}

func TestGORMRows(t *testing.T) {
	now := time.Unix(1780000000, 123456000) // local, as drivers return it
	want := customer{
		Model:    gorm.Model{ID: 7, CreatedAt: now, DeletedAt: gorm.DeletedAt{Time: now.UTC(), Valid: true}},
		Password: "hash",
		Born:     date(time.Date(1960, 2, 29, 0, 0, 0, 0, time.UTC)),
		Settings: jsonType[map[string]any]{map[string]any{"limit": int64(5), "theme": nil}},
		Orders:   []order{{Customer: &customer{}, Total: decimal.RequireFromString("12.50")}},
	}
	for _, got := range both(t, want) {
		if !reflect.DeepEqual(got, want) || got.Model != want.Model {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
}

func TestDecimalsKeepTheirScale(t *testing.T) {
	values := []decimal.Decimal{{}, decimal.Zero}
	for _, s := range []string{"0.00", "1.500", "-1e-40", "12e30", "123456789012345678901234567890.123456789"} {
		values = append(values, decimal.RequireFromString(s))
	}
	for _, want := range values {
		for _, got := range both(t, want) {
			if !got.Equal(want) || got.Exponent() != want.Exponent() {
				t.Errorf("%v (exponent %d) became %v (exponent %d)", want, want.Exponent(), got, got.Exponent())
			}
		}
	}
}

// invoice needs its marshaler, because of the error.
type invoice struct {
	Total decimal.Decimal
	Err   error
}

func (i invoice) MarshalBinary() ([]byte, error)  { return i.Total.MarshalText() }
func (i *invoice) UnmarshalBinary(b []byte) error { return i.Total.UnmarshalText(b) }

func TestMarshalerThatChangesAScaleIsRefused(t *testing.T) {
	both(t, invoice{Total: decimal.RequireFromString("1.25")})
	codec, err := value.NewCodec[invoice]()
	if err != nil {
		t.Fatal(err)
	}
	_, err = codec.Append(nil, invoice{Total: decimal.RequireFromString("1.50")})
	if err == nil || !strings.Contains(err.Error(), "invoice.Total") {
		t.Errorf("error = %v", err)
	}
}
