package sim

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/local"
	"github.com/larder/larder/internal/trace"
)

const (
	// maxRequests lets 32 bits number the requests and the keys.
	maxRequests = math.MaxInt32
	// maxBytes keeps sums of sizes from overflowing.
	maxBytes = 1 << 60
)

// Traffic is a trace in memory, with its keys numbered from 0.
type Traffic struct {
	requests []int32
	seconds  []uint32 // each request's Unix time, or nil
	keys     int
	sizes    []int64 // each key's largest size and the overhead, or nil
	overhead int64
	total    int64 // the capacity that holds every key
}

// Load reads a whole trace.
func Load(requests iter.Seq2[trace.Request, error]) (*Traffic, error) {
	t := &Traffic{overhead: entryOverhead()}
	numbers := map[string]int32{}
	for r, err := range requests {
		if err != nil {
			return nil, err
		}
		if len(t.requests) == maxRequests || t.total > maxBytes {
			return nil, fmt.Errorf("more than %d requests or 1 EiB of values: use a part of it", maxRequests)
		}
		key, known := numbers[r.Key]
		if !known {
			key = int32(len(numbers))
			numbers[strings.Clone(r.Key)] = key // or it would keep its whole line alive
		}
		t.requests = append(t.requests, key)
		if r.Second != 0 {
			t.seconds = append(t.seconds, uint32(r.Second))
		}
		if r.Sized {
			if !known {
				t.sizes = append(t.sizes, 0)
			}
			growth := max(0, max(r.Size, 1)+t.overhead-t.sizes[key])
			t.sizes[key] += growth
			t.total += growth
		}
	}
	if len(t.requests) == 0 {
		return nil, errors.New("no reads in it")
	}
	if len(t.seconds) != len(t.requests) {
		t.seconds = nil
	}
	if t.keys = len(numbers); !t.sized() {
		t.total, t.overhead = int64(t.keys), 0
	}
	return t, nil
}

func (t *Traffic) sized() bool { return t.sizes != nil }

// weight is how much of a capacity the key takes.
func (t *Traffic) weight(key int32) int64 {
	if t.sized() {
		return t.sizes[key]
	}
	return 1
}

// entryOverhead asks the local tier what it adds to each size. The models are
// charged the same, so that a row of results compares like with like.
func entryOverhead() int64 {
	tier := local.New[int32, struct{}](local.Config{MaxBytes: 1 << 20})
	defer tier.Close()
	tier.Put(0, struct{}{}, 1, clock.Never, clock.Never, tier.Generation())
	return tier.Stats().Bytes - 1
}
