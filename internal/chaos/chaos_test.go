//go:build unix

package chaos

import (
	"flag"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/larder/larder/internal/testserver"
)

var seed = flag.Uint64("seed", uint64(rand.Uint32()), "the seed of TestRandomFaults")

func TestMain(m *testing.M) {
	logging.Disable()
	os.Exit(m.Run())
}

func TestRandomFaults(t *testing.T) {
	t.Parallel()
	testserver.Redis(t).Stop() // It skips the test if there is no server to run.
	for _, topology := range []Topology{Standalone, Cluster} {
		t.Run(string(topology), func(t *testing.T) {
			t.Logf("to replay: go test ./internal/chaos -run '^%s$' -seed %d", t.Name(), *seed)
			result, err := Run(t.Context(), Config{
				Topology: topology, Seed: *seed, Operations: 10_000, Faults: 12,
				Round: 1500 * time.Millisecond, MaxLag: 100 * time.Millisecond,
			})
			if err != nil {
				t.Error(err)
			}
			if result != nil {
				if t.Log(result); result.Err() != nil {
					t.Error(result.Err())
				}
			}
		})
	}
}

func TestLeakIsToldFromNoise(t *testing.T) {
	for want, counts := range map[bool][]int{false: {30, 45, 90, 32, 80, 34}, true: {30, 40, 50, 60, 70, 80}} {
		r := Result{usage: make([][]Usage, 1)}
		for _, n := range counts {
			r.usage[0] = append(r.usage[0], Usage{Goroutines: n})
		}
		if err := r.Err(); (err != nil) != want {
			t.Errorf("goroutines %v: error = %v", counts, err)
		}
	}
}
