package larder_test

import (
	"context"
	"iter"
	"testing"
	"time"

	"github.com/larder/larder"
	"github.com/larder/larder/redisstore"
)

func TestNewNamesABadOption(t *testing.T) {
	var store *redisstore.Store // New must refuse before it gets as far as the store, or refuse that.
	for want, change := range map[string]func(*options){
		"Options.TTL is required":         func(o *options) { o.TTL = 0 },
		"Options.TTL is 300ns":            func(o *options) { o.TTL = 300 },
		"Options.NotFoundTTL":             func(o *options) { o.NotFoundTTL = -time.Second },
		"Options.LoadTimeout":             func(o *options) { o.LoadTimeout = -time.Second },
		"Options.MaxLoads":                func(o *options) { o.MaxLoads = -1 },
		"Options.MaxEntries":              func(o *options) { o.MaxEntries = -1 },
		"Options.Name is required":        func(o *options) { o.Store, o.Name = store, "" },
		"Options.Name must":               func(o *options) { o.Name = "a:b" },
		"Options.Store":                   func(o *options) { o.Store = store },
		"Options.Policy":                  func(o *options) { o.Policy = 9 },
		"Options.RefreshAhead must":       func(o *options) { o.RefreshAhead = 1 },
		"Options.RefreshAhead needs":      func(o *options) { o.RefreshAhead = 0.2 },
		"Options.SoftTimeout":             func(o *options) { o.SoftTimeout = time.Second },
		"Options.MaxBatch":                func(o *options) { o.MaxBatch = 5 },
		"Options.WarmStart":               func(o *options) { o.WarmStart = true },
		"Options.KnownKeys needs a Store": func(o *options) { o.KnownKeys = func(context.Context) iter.Seq2[string, error] { return nil } },
		"Options.Tiers is not":            func(o *options) { o.Tiers = 9 },
		"Options.Tiers is RedisOnly":      func(o *options) { o.Tiers = larder.RedisOnly },
		"Options.LocalTTL needs":          func(o *options) { o.LocalTTL = time.Second },
		"must be below TTL":               func(o *options) { o.Store, o.LocalTTL = store, o.TTL },
		"Options.MaxBytes":                func(o *options) { o.Store, o.Tiers, o.MaxBytes = store, larder.RedisOnly, 1 },
		"Options.Codec":                   func(o *options) { o.Tiers, o.Codec = larder.LocalOnly, larder.JSON[string]() },
		"Options.Clone":                   func(o *options) { o.ShareValues, o.Clone = true, func(s string) string { return s } },
		"Options.Budget must":             func(o *options) { o.Budget = larder.NewBudget(0) },
		"Options.Budget contradicts":      func(o *options) { o.Budget, o.MaxLoads = larder.NewBudget(1), 1 },
	} {
		opts := options{Name: "c", TTL: time.Hour}
		change(&opts)
		_, err := larder.New(opts)
		wantErrText(t, err, want)
	}
}

func TestNewNamesAFieldThatItCannotHandle(t *testing.T) {
	type key struct{ Score float64 }
	_, err := larder.New(larder.Options[key, string]{TTL: time.Hour})
	wantErrText(t, err, "Score")

	type value struct{ Updates chan int }
	opts := larder.Options[string, value]{TTL: time.Hour}
	_, err = larder.New(opts)
	wantErrText(t, err, "Updates")
	wantErrText(t, err, "ShareValues")

	opts.ShareValues = true
	open(t, opts)

	opts.Name, opts.Store = "c", new(redisstore.Store)
	_, err = larder.New(opts)
	wantErrText(t, err, "Updates")
	wantErrText(t, err, "LocalOnly")
}
