package larder_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/larder/larder"
)

// write is an operation's input. A read has none, and an invalidation writes 0.
type write struct{ value int }

// register is one key of a cache, which may forget its value only if it is allowed to evict.
func register(evicts bool) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return 0 },
		Step: func(state, input, output any) (bool, any) {
			if w, ok := input.(write); ok {
				return true, w.value
			}
			return output == state || evicts && output == 0, output
		},
	}
}

func TestConcurrentOperationsAreLinearizable(t *testing.T) {
	const workers, keys, steps = 4, 8, 1500
	for _, policy := range []larder.Policy{larder.TinyLFU, larder.LRU, larder.LFU} {
		for _, capacity := range []int{keys / 2, 1 << 20} {
			t.Run(fmt.Sprint("policy ", policy, " capacity ", capacity), func(t *testing.T) {
				c := open(t, larder.Options[int, int]{MaxEntries: capacity, Policy: policy})
				var tick atomic.Int64
				var histories [workers][keys][]porcupine.Operation
				var wg sync.WaitGroup
				for w := range workers {
					wg.Go(func() {
						rng := rand.New(rand.NewPCG(uint64(w), 0))
						for step := range steps {
							key, unique := rng.IntN(keys), keys+step*workers+w
							op := porcupine.Operation{ClientId: w, Call: tick.Add(1)}
							var err error
							switch rng.IntN(4) {
							case 0:
								op.Input, err = write{unique}, c.Set(t.Context(), key, unique)
							case 1:
								op.Input, err = write{0}, c.Invalidate(t.Context(), key)
							default:
								op.Output, _, err = c.Peek(t.Context(), key)
							}
							op.Return = tick.Add(1)
							histories[w][key] = append(histories[w][key], op)
							// Other keys keep the table growing under the readers.
							if err != nil || c.Set(t.Context(), -unique, 0) != nil {
								t.Error("an operation failed:", err)
							}
							runtime.Gosched()
						}
					})
				}
				wg.Wait()

				for key := range keys {
					var history []porcupine.Operation
					for w := range workers {
						history = append(history, histories[w][key]...)
					}
					if !porcupine.CheckOperations(register(capacity < keys), history) {
						t.Errorf("key %d: no order explains the history", key)
					}
				}
			})
		}
	}
}
