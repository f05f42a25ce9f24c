package larder_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/larder/larder"
)

func Example() {
	ctx := context.Background()
	table := map[int64]string{42: "tea"}

	names, err := larder.New(larder.Options[int64, string]{
		TTL: 5 * time.Minute,
		Load: func(_ context.Context, id int64) (string, error) {
			fmt.Println("loading", id)
			if name, ok := table[id]; ok {
				return name, nil
			}
			return "", larder.ErrNotFound
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer names.Close()

	fmt.Println(names.Get(ctx, 42))
	fmt.Println(names.Get(ctx, 42))

	table[42] = "green tea"
	fmt.Println(names.Invalidate(ctx, 42))
	fmt.Println(names.Get(ctx, 42))

	_, err = names.Get(ctx, 7)
	fmt.Println(errors.Is(err, larder.ErrNotFound))
	// Output:
	// loading 42
	// tea <nil>
	// tea <nil>
	// <nil>
	// loading 42
	// green tea <nil>
	// loading 7
	// true
}

// The key is a digest, so the token itself is never stored.
func ExampleCache_GetWith() {
	users, err := larder.New(larder.Options[[32]byte, string]{TTL: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	defer users.Close()

	token := "s3cret"
	for range 2 {
		fmt.Println(users.GetWith(context.Background(), sha256.Sum256([]byte(token)), func(context.Context) (string, error) {
			fmt.Println("checking a token of length", len(token))
			return "user 7", nil
		}))
	}
	// Output:
	// checking a token of length 6
	// user 7 <nil>
	// user 7 <nil>
}

// A struct key keeps tenants apart.
func ExampleCache_Set() {
	type key struct {
		Tenant string
		User   int64
	}
	drafts, err := larder.New(larder.Options[key, string]{TTL: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	defer drafts.Close()

	ctx := context.Background()
	fmt.Println(drafts.Set(ctx, key{"acme", 1}, "hello"))
	fmt.Println(drafts.Peek(ctx, key{"acme", 1}))
	_, ok, _ := drafts.Peek(ctx, key{"globex", 1})
	fmt.Println(ok)
	// Output:
	// <nil>
	// hello true <nil>
	// false
}

func ExampleCache_GetMany() {
	squares, err := larder.New(larder.Options[int, int]{
		TTL: time.Minute,
		LoadMany: func(_ context.Context, keys []int) (map[int]int, error) {
			fmt.Println("loading", keys)
			values := map[int]int{}
			for _, key := range keys {
				if key > 0 { // The others do not exist.
					values[key] = key * key
				}
			}
			return values, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer squares.Close()

	fmt.Println(squares.Get(context.Background(), 2))
	fmt.Println(squares.GetMany(context.Background(), []int{2, 3, -1}))
	// Output:
	// loading [2]
	// 4 <nil>
	// loading [3 -1]
	// map[2:4 3:9] <nil>
}

func ExamplePassive() {
	names, err := larder.New(larder.Options[int, string]{
		TTL:  time.Minute,
		Load: func(_ context.Context, id int) (string, error) { return fmt.Sprint("product ", id), nil },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer names.Close()

	export := larder.Passive(context.Background())
	for id := range 2 {
		fmt.Println(names.Get(export, id))
	}
	fmt.Println(names.Stats().Entries, "cached")
	// Output:
	// product 0 <nil>
	// product 1 <nil>
	// 0 cached
}

func ExampleDefer() {
	pages, err := larder.New(larder.Options[string, string]{
		TTL:  time.Hour,
		Tags: func(_, _ string) []string { return []string{"tenant:acme"} },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer pages.Close()
	fmt.Println(pages.Set(context.Background(), "home", "old"))

	ctx, send := larder.Defer(context.Background())
	fmt.Println(pages.InvalidateTags(ctx, "tenant:acme")) // Inside the transaction.
	fmt.Println(pages.Get(ctx, "home"))

	fmt.Println(send()) // After the commit.
	_, err = pages.Get(ctx, "home")
	fmt.Println(err)
	// Output:
	// <nil>
	// <nil>
	// old <nil>
	// <nil>
	// larder: not found
}
