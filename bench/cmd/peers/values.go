package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	goccy "github.com/goccy/go-json"
)

const kb = 1 << 10

type product struct {
	ID, Revision      int64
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

// A shape is a kind and size of value. Negative ids, which only warm connections up, have small ones.
type shape[V any] struct {
	size  int
	value func(id int64) V // costs next to nothing
	equal func(a, b V) bool
	// The peers' codec. decode may keep data.
	encode func(V) ([]byte, error)
	decode func(data []byte) (V, error)
}

func (s shape[V]) check(id int64, v V) error {
	if !s.equal(v, s.value(id)) {
		return fmt.Errorf("key %d has the wrong value", id)
	}
	return nil
}

// models builds a few values of a size, and returns a function that deals them out to ids.
func models[V any](size int, build func(r *rand.Rand, size int) V) func(id int64) V {
	r := rand.New(rand.NewPCG(1, uint64(size)))
	small := build(r, 100)
	all := make([]V, min(61, max(3, 1024*kb/size)))
	for i := range all {
		all[i] = build(r, size)
	}
	return func(id int64) V {
		if id < 0 {
			return small
		}
		return all[id%int64(len(all))]
	}
}

// structs are about size bytes as JSON. Peers encode them with goccy/go-json, the fastest in ../../fidelity.
func structs(size int) shape[product] {
	model := models(size, newProduct)
	return shape[product]{
		size:  size,
		value: func(id int64) product { p := model(id); p.ID = id; return p },
		equal: func(a, b product) bool {
			return a.ID == b.ID && a.Name == b.Name && a.Description == b.Description && a.Price == b.Price && a.Active == b.Active &&
				a.Created.Equal(b.Created) && slices.Equal(a.Tags, b.Tags) && slices.Equal(a.Variants, b.Variants)
		},
		encode: func(p product) ([]byte, error) { return goccy.Marshal(&p) },
		decode: func(data []byte) (p product, err error) { err = goccy.Unmarshal(data, &p); return p, err },
	}
}

func blobs(size int) shape[[]byte] {
	raw := func(b []byte) ([]byte, error) { return b, nil }
	value := models(size, func(r *rand.Rand, size int) []byte { return []byte(prose(r, size)) })
	return shape[[]byte]{size: size, value: value, equal: bytes.Equal, encode: raw, decode: raw}
}

func newProduct(r *rand.Rand, size int) product {
	p := product{
		Name: prose(r, 24), Description: prose(r, size*6/10-40), Price: float64(r.IntN(10000)) / 100, Active: true,
		Created: time.Unix(1_770_000_000+r.Int64N(1e7), r.Int64N(1e9)).UTC(),
	}
	for range size / 200 {
		p.Tags = append(p.Tags, prose(r, 7))
	}
	for range size / 250 {
		p.Variants = append(p.Variants, variant{r.Int64N(1e6), prose(r, 5), r.Uint32N(10000)})
	}
	return p
}

var words = strings.Fields(`the a and of with for in to is it this from your every made fits keeps cast iron steel oak cotton
	glass handle lid surface finish kitchen garden travel office light heavy durable seasoned washable recycled classic compact
	black cream blue warranty delivery returns includes designed tested suitable daily years size weight colour pack set`)

// prose returns n bytes of words and part numbers, which compress about as well as real text.
func prose(r *rand.Rand, n int) string {
	text := make([]byte, 0, n+16)
	for len(text) < n {
		if r.IntN(5) == 0 {
			text = strconv.AppendUint(text, uint64(r.Uint32()), 36)
		} else {
			text = append(text, words[r.IntN(len(words))]...)
		}
		text = append(text, ' ')
	}
	return string(text[:n])
}

// ballast is a live heap with pointers in it, so that collections come as often, and cost as much, as in a service.
func ballast(megabytes int) []product {
	r := rand.New(rand.NewPCG(2, 2))
	heap := make([]product, megabytes*kb)
	for i := range heap {
		heap[i] = newProduct(r, kb)
	}
	return heap
}

// A source stands for the database.
type source[V any] struct {
	shape[V]
	latency time.Duration
	loads   atomic.Int64
}

func (s *source[V]) load(id int64) V {
	s.loads.Add(1)
	time.Sleep(s.latency)
	return s.value(id)
}
