package sim

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Capacity is a size of cache to try: a number, a number of bytes with a unit,
// or a percentage of what would hold every key.
type Capacity struct {
	percent float64
	amount  int64
	bytes   bool
}

var defaultCapacities = []Capacity{{percent: 1}, {percent: 2}, {percent: 5}, {percent: 10}, {percent: 20}, {percent: 30}, {percent: 50}}

// UnmarshalText reads forms such as 5000, 50k, 64MiB and 10%.
func (c *Capacity) UnmarshalText(text []byte) error {
	s := strings.TrimSpace(string(text))
	if number, ok := strings.CutSuffix(s, "%"); ok {
		if percent, err := strconv.ParseFloat(number, 64); err == nil && percent > 0 && percent <= 100 {
			*c = Capacity{percent: percent}
			return nil
		}
	} else if amount, err := humanize.ParseBytes(s); err == nil && amount > 0 && amount <= maxBytes {
		*c = Capacity{amount: int64(amount), bytes: strings.ContainsAny(s, "bBiI")}
		return nil
	}
	return fmt.Errorf("%q is not a capacity above zero, such as 5000, 50k, 64MiB or 10%%", s)
}

// resolve returns the capacities in the traffic's unit, ascending and distinct.
func (t *Traffic) resolve(capacities []Capacity) ([]int64, error) {
	if len(capacities) == 0 {
		capacities = defaultCapacities
	}
	var amounts []int64
	for _, c := range capacities {
		if c.bytes && !t.sized() {
			return nil, fmt.Errorf("the trace has no sizes, so a capacity is a number of entries, not %s", humanize.IBytes(uint64(c.amount)))
		}
		amounts = append(amounts, max(1, c.amount, int64(math.Round(float64(t.total)*c.percent/100))))
	}
	slices.Sort(amounts)
	return slices.Compact(amounts), nil
}
