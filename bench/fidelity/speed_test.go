package fidelity

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	goccy "github.com/goccy/go-json"

	"github.com/larder/larder/internal/value"
)

type product struct {
	ID                int64
	Name, Description string
	Price             float64
	Active            bool
	Created           time.Time
	Tags              []string
	Variants          []variant
}

type variant struct {
	ID    int64
	Color string
	Cents uint32
}

// BenchmarkCodecs times a struct of about 1 KB. Every encoder returns new bytes.
func BenchmarkCodecs(b *testing.B) {
	v := product{
		123456, "Cast iron skillet, 28 cm", strings.Repeat("Seasoned and ready. ", 32), 39.9, true,
		time.Date(2026, 3, 4, 5, 6, 7, 8, time.UTC), []string{"kitchen", "cookware", "iron", "sale", "oven-safe"},
		[]variant{{1, "black", 3990}, {2, "red", 4290}, {3, "blue", 4290}, {4, "cream", 4490}},
	}
	codec, err := value.NewCodec[product]()
	if err != nil {
		b.Fatal(err)
	}
	var scratch []byte // the peers keep one too
	timeCodec(b, "larder", func() (data []byte, err error) {
		scratch, err = codec.Append(scratch[:0], v)
		return append(data, scratch...), err
	}, func(data []byte) error {
		_, err := codec.Decode(data)
		return err
	})
	for _, peer := range []struct {
		name      string
		marshal   func(any) ([]byte, error)
		unmarshal func([]byte, any) error
	}{
		{"goccy", goccy.Marshal, goccy.Unmarshal},
		{"cbor", cbor.Marshal, cbor.Unmarshal},
		{"json", json.Marshal, json.Unmarshal},
	} {
		var out product
		timeCodec(b, peer.name,
			func() ([]byte, error) { return peer.marshal(&v) },
			func(data []byte) error { out = product{}; return peer.unmarshal(data, &out) })
	}
}

func timeCodec(b *testing.B, name string, encode func() ([]byte, error), decode func([]byte) error) {
	data, err := encode()
	b.Run("encode/"+name, func(b *testing.B) {
		for b.Loop() {
			_, err = encode()
		}
	})
	b.Run("decode/"+name, func(b *testing.B) {
		for b.Loop() {
			if err == nil {
				err = decode(data)
			}
		}
	})
	if err != nil {
		b.Fatal(err)
	}
}
