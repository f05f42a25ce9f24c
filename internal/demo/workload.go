package demo

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/larder/larder/internal/trace"
)

// request asks one instance about one product.
type request struct {
	instance int
	product  int64
}

// workload is the shop's ordinary traffic, from which incidents write their
// scripts. Seeds are fixed, so every demo offers the same requests.
type workload struct {
	scale
	description string
	warmUp      []request
	reads       []request // to be spread over the run's duration
}

func newRandom(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(1, stream)) }

func newWorkload(size scale, tracePath string) (*workload, error) {
	if tracePath == "" {
		return madeUpWorkload(size), nil
	}
	w, err := tracedWorkload(size, tracePath)
	if err != nil {
		return nil, fmt.Errorf("trace %q: %w", tracePath, err)
	}
	return w, nil
}

func madeUpWorkload(size scale) *workload {
	random := newRandom(1)
	ids := make([]int64, size.warmUpReads+size.readsAt(size.rate))
	for i := range ids {
		among := size.products
		if random.Float64() < bestsellerShare {
			among = size.bestsellers
		}
		ids[i] = int64(random.IntN(among))
	}
	w := balance(size, ids)
	w.description = sprintf("%d reads/s, each to a random instance; %.0f%% for %d best-sellers, the rest for any product",
		size.rate, 100*bestsellerShare, size.bestsellers)
	return w
}

// tracedWorkload replays the start of a trace. Traces differ too much for one
// rate, so it slows down until the LRU's misses take at most a third of the
// pool: the baseline must be healthy before an incident strikes it.
func tracedWorkload(size scale, path string) (*workload, error) {
	// Real traffic misses more, so it fills the caches sooner. Every further
	// request would also add products for the export to read in its few seconds.
	size.warmUpReads /= 2
	want := size.warmUpReads + size.readsAt(size.rate)
	ids, err := readProducts(path, want)
	if err != nil {
		return nil, err
	}
	inFile := len(ids)
	for i := inFile; i < want; i++ {
		ids = append(ids, ids[i-inFile])
	}

	w := balance(size, ids)
	missRatio, err := w.lruMissRatio()
	if err != nil {
		return nil, err
	}
	pace := ""
	if healthy := float64(size.poolRate()) / 3 / missRatio; healthy < float64(size.rate) {
		w.reads = w.reads[:size.readsAt(int(healthy))]
		pace = ", at which the LRU's misses take a third of the pool"
	}
	replayed := len(w.warmUp) + len(w.reads)
	named := int(slices.Max(ids[:replayed])) + 1
	w.products = max(size.products, named)

	part := sprintf("the first %d requests", replayed)
	if inFile < replayed {
		part = sprintf("all %d requests, repeated to make %d,", inFile, replayed)
	}
	w.description = sprintf("%s of %q (%d keys), each to a random instance; %.0f reads/s%s",
		part, filepath.Base(path), named, float64(len(w.reads))/size.duration.Seconds(), pace)
	return w, nil
}

// readProducts reads at most limit requests, and numbers their keys in order of
// first appearance.
func readProducts(path string, limit int) ([]int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the file
	}
	defer file.Close()

	var ids []int64
	numbers := map[string]int64{}
	for request, err := range trace.Read(file) {
		if err != nil {
			return nil, err
		}
		id, ok := numbers[request.Key]
		if !ok {
			id = int64(len(numbers))
			numbers[request.Key] = id
		}
		if ids = append(ids, id); len(ids) == limit {
			break
		}
	}
	if len(ids) == 0 {
		return nil, errors.New("no requests in it: a trace has one key a line")
	}
	return ids, nil
}

// balance plays the load balancer.
func balance(size scale, ids []int64) *workload {
	random := newRandom(2)
	requests := make([]request, len(ids))
	for i, id := range ids {
		requests[i] = request{instance: random.IntN(size.instances), product: id}
	}
	return &workload{scale: size, warmUp: requests[:size.warmUpReads], reads: requests[size.warmUpReads:]}
}

// lruMissRatio is the share of reads that warm per-instance LRUs would miss.
func (w *workload) lruMissRatio() (float64, error) {
	caches := make([]*lru.Cache[int64, struct{}], w.instances)
	for i := range caches {
		var err error
		if caches[i], err = lru.New[int64, struct{}](w.capacity); err != nil {
			return 0, err
		}
	}
	misses := 0
	for i, r := range slices.Concat(w.warmUp, w.reads) {
		if i >= len(w.warmUp) && !caches[r.instance].Contains(r.product) {
			misses++
		}
		caches[r.instance].Add(r.product, struct{}{})
	}
	return float64(misses) / float64(len(w.reads)), nil
}
