package larder

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/larder/larder/internal/keys"
)

const (
	// minDuration catches a number written without its unit, as in TTL: 300.
	minDuration     = time.Millisecond
	maxDuration     = 10 * 365 * 24 * time.Hour
	maxRefreshAhead = 0.9
)

// check names every option that is bad, or that contradicts another.
func (o *Options[K, V]) check() error {
	var errs []error
	refuse := func(bad bool, format string, args ...any) {
		if bad {
			errs = append(errs, fmt.Errorf("Options."+format, args...))
		}
	}
	duration := func(name string, d time.Duration) {
		refuse(d != 0 && (d < minDuration || d > maxDuration), "%s is %v, and must be between 1ms and ten years", name, d)
	}
	count := func(name string, n int64) { refuse(n < 0, "%s is negative", name) }

	refuse(o.TTL == 0, "TTL is required")
	duration("TTL", o.TTL)
	duration("LocalTTL", o.LocalTTL)
	duration("NotFoundTTL", o.NotFoundTTL)
	duration("LoadTimeout", o.LoadTimeout)
	duration("StaleWhileRevalidate", o.StaleWhileRevalidate)
	duration("StaleIfError", o.StaleIfError)
	duration("ReplicaLag", o.ReplicaLag)
	duration("SoftTimeout", o.SoftTimeout)
	duration("KnownKeysMaxAge", o.KnownKeysMaxAge)
	count("MaxBatch", int64(o.MaxBatch))
	count("MaxLoads", int64(o.MaxLoads))
	count("MaxQueuedLoads", int64(o.MaxQueuedLoads))
	count("MaxBytes", o.MaxBytes)
	count("MaxEntries", int64(o.MaxEntries))
	count("MaxLocalValueBytes", o.MaxLocalValueBytes)
	count("MaxValueBytes", int64(o.MaxValueBytes))

	refuse(o.Store != nil && o.Name == "", "Name is required with a Store")
	if o.Name != "" {
		err := keys.CheckName(o.Name)
		refuse(err != nil, "Name %v", err)
	}
	refuse(o.Tiers > RedisOnly, "Tiers is not Both, LocalOnly or RedisOnly")
	refuse(o.Policy > LFU, "Policy is not TinyLFU, LRU or LFU")
	refuse(o.Tiers == RedisOnly && o.Store == nil, "Tiers is RedisOnly, which needs a Store")
	refuse(o.LocalTTL > 0 && o.LocalTTL >= o.TTL, "LocalTTL (%v) must be below TTL (%v)", o.LocalTTL, o.TTL)
	refuse(o.ShareValues && o.Clone != nil, "Clone contradicts ShareValues; set one of them")
	refuse(o.Budget != nil && o.Budget.slots == nil, "Budget must come from NewBudget, with a positive size")
	refuse(o.Budget != nil && (o.MaxLoads != 0 || o.MaxQueuedLoads != 0),
		"Budget contradicts MaxLoads and MaxQueuedLoads; set one or the others")

	refuse(math.IsNaN(o.EarlyRefresh) || math.IsInf(o.EarlyRefresh, 0), "EarlyRefresh is not a finite number")
	refuse(math.IsNaN(o.RefreshAhead) || o.RefreshAhead < 0 || o.RefreshAhead > maxRefreshAhead,
		"RefreshAhead must be between 0 and %v", maxRefreshAhead)
	refuse(o.RefreshAhead != 0 && (!o.hasLoader() || !o.usesMemory()), "RefreshAhead needs Load or LoadMany, and values in process memory")
	refuse(o.SoftTimeout != 0 && o.StaleIfError == 0, "SoftTimeout needs StaleIfError")
	refuse(o.MaxBatch != 0 && o.LoadMany == nil, "MaxBatch needs LoadMany")
	refuse(o.WarmStart && (o.Store == nil || o.Tiers != Both), "WarmStart needs a Store and both Tiers")
	refuse(o.KnownKeys != nil && o.Store == nil, "KnownKeys needs a Store, whose link tells each process of new keys")
	refuse(o.KnownKeys != nil && !o.hasLoader(), "KnownKeys needs Load or LoadMany")
	refuse(o.KnownKeysMaxAge != 0 && o.KnownKeys == nil, "KnownKeysMaxAge needs KnownKeys")

	// Codec and Version are allowed without a Store, so that a service's tests can leave out only that.
	const needsMemory, needsRedis = "%s has no effect when Tiers is RedisOnly", "%s has no effect when Tiers is LocalOnly"
	refuse(o.LocalTTL != 0 && (o.Store == nil || o.Tiers != Both), "LocalTTL needs a Store and both Tiers")
	refuse(!o.usesMemory() && o.MaxBytes != 0, needsMemory, "MaxBytes")
	refuse(!o.usesMemory() && o.MaxEntries != 0, needsMemory, "MaxEntries")
	refuse(!o.usesMemory() && o.MaxLocalValueBytes != 0, needsMemory, "MaxLocalValueBytes")
	refuse(!o.usesMemory() && o.Policy != TinyLFU, needsMemory, "Policy")
	refuse(!o.usesMemory() && o.Size != nil, needsMemory, "Size")
	refuse(o.Size != nil && o.MaxEntries != 0 && o.MaxBytes == 0 && o.MaxLocalValueBytes == 0, "Size has no effect with MaxEntries alone")
	refuse(o.Tiers == LocalOnly && o.Codec != nil, needsRedis, "Codec")
	refuse(o.Tiers == LocalOnly && o.MaxValueBytes != 0, needsRedis, "MaxValueBytes")
	return errors.Join(errs...)
}
