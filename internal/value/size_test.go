package value

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// matchesHeap compares the estimate with the heap that about 2 MB of such values hold.
func matchesHeap[V any](t *testing.T, name string, build func() V) {
	t.Helper()
	each := sizeOf(build())
	values := make([]V, 2<<20/each+1)
	before := liveHeap()
	for i := range values {
		values[i] = build()
	}
	ratio := float64(each) * float64(len(values)) / float64(liveHeap()-before)
	runtime.KeepAlive(values)
	t.Logf("%s: %d bytes, %.2f of the heap", name, each, ratio)
	if ratio < 0.8 || ratio > 1.2 {
		t.Errorf("%s: the estimate is %.2f of the live heap", name, ratio)
	}
}

func text(n int) string { return strings.Clone(strings.Repeat("x", n)) }

func mapOf[K comparable, V any](n int, entry func(int) (K, V)) func() map[K]V {
	return func() map[K]V {
		m := map[K]V{}
		for i := range n {
			k, v := entry(i)
			m[k] = v
		}
		return m
	}
}

func TestSizeMatchesLiveHeap(t *testing.T) {
	for _, n := range []int{20, 1025, 33_000, 1 << 20} {
		matchesHeap(t, fmt.Sprint("string ", n), func() string { return text(n) })
		matchesHeap(t, fmt.Sprint("bytes ", n), func() []byte { return make([]byte, n/2, n) })
	}
	key := func(i int) string { return text(20) + strconv.Itoa(i) }
	for _, n := range []int{0, 1, 8, 9, 14, 15, 100, 896, 1000, 1750, 1850, 10_000} {
		matchesHeap(t, fmt.Sprint("int map ", n), mapOf(n, func(i int) (int, int32) { return i, 0 }))
		matchesHeap(t, fmt.Sprint("string map ", n), mapOf(n, func(i int) (string, string) { return key(i), text(30) }))
	}
	matchesHeap(t, "set", mapOf(50, func(i int) (int64, struct{}) { return int64(i), struct{}{} }))
	matchesHeap(t, "large elements", mapOf(20, func(i int) (int, [200]byte) { return i, [200]byte{} }))
	matchesHeap(t, "JSON", mapOf(20, func(i int) (string, any) { return key(i), []any{text(40), map[string]any{}} }))
	matchesHeap(t, "product", func() *product { return stored(t, new(sampleProduct())) })
	matchesHeap(t, "decoded strings", func() []string { return stored(t, repeat(text(20), 50)) })
	matchesHeap(t, "long list", func() *node { return chain(3 * maxDepth) })
	matchesHeap(t, "shared block", func() [][]byte { return repeat(make([]byte, 4096), 10) })
	matchesHeap(t, "shared nodes", func() *node { return doubling(100) })
	matchesHeap(t, "behind a lock", func() *locked { return &locked{text: text(1000)} })
	matchesHeap(t, "protobuf", func() *structpb.Value {
		m := structpb.NewStringValue(text(100))
		proto.Size(m) // links it to its type's shared information
		return m
	})
}

func TestSizeLeavesOutWhatIsShared(t *testing.T) {
	type row struct {
		When time.Time
		Fn   func()
		Done chan int
	}
	if Sizer[row]() != nil {
		t.Error("a type that holds nothing has a sizer")
	}
	ring := &node{}
	ring.Next = ring
	if got, want := sizeOf(ring), sizeOf(&node{}); got != want {
		t.Errorf("a cycle has size %d, want %d", got, want)
	}
	type pool struct {
		mu    sync.Mutex
		conns map[int]string
	}
	p := &pool{conns: map[int]string{}}
	var wg sync.WaitGroup
	wg.Go(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.conns[1] = text(1000)
	})
	if got := sizeOf(struct{ DB *pool }{p}); got != 16 {
		t.Errorf("a handle has size %d, want 16", got)
	}
	wg.Wait()
}
