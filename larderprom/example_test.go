package larderprom_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/larder/larder"
	"github.com/larder/larder/larderprom"
)

func ExampleNewCollector() {
	squares, err := larder.New(larder.Options[int, int]{
		Name: "square",
		TTL:  time.Minute,
		Load: func(_ context.Context, n int) (int, error) { return n * n, nil },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer squares.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(larderprom.NewCollector(nil, squares)) // With a store: NewCollector(store)

	fmt.Println(squares.Get(context.Background(), 7))
	families, _ := registry.Gather()
	for _, f := range families {
		if f.GetName() == "larder_cache_loads_total" {
			fmt.Println(f.GetName(), f.GetMetric()[0].GetCounter().GetValue())
		}
	}
	// Output:
	// 49 <nil>
	// larder_cache_loads_total 1
}
