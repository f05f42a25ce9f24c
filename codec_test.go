package larder

import (
	"math"
	"math/big"
	"testing"
)

func TestJSONCodec(t *testing.T) {
	type row struct {
		Name  string  `json:"name"`
		Total big.Int // marshals through a pointer
	}
	c := JSON[row]()
	data, err := c.Append([]byte("head"), row{"tea", *big.NewInt(42)})
	if want := `head{"name":"tea","Total":42}`; err != nil || string(data) != want {
		t.Fatalf("Append = %s, %v; want %s", data, err, want)
	}
	if got, err := c.Decode(data[4:]); err != nil || got.Name != "tea" || got.Total.Int64() != 42 {
		t.Errorf("Decode = %v, %v", got, err)
	}
	if got, err := c.Decode([]byte(`{"name":"tea","Total":true}`)); err == nil || got.Name != "" {
		t.Errorf("Decode of a wrong type = %v, %v; want a zero value and an error", got, err)
	}
	if _, err := JSON[float64]().Append(nil, math.NaN()); err == nil {
		t.Error("encoded NaN")
	}
}
