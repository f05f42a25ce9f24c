package larder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/larder/larder/internal/budget"
	"github.com/larder/larder/internal/keys"
	"github.com/larder/larder/internal/local"
	"github.com/larder/larder/internal/store"
)

const (
	defaultMaxBytes      = 64 << 20
	defaultMaxValueBytes = 4 << 20
	defaultMaxLoads      = 32
	defaultLoadTimeout   = 30 * time.Second
	maxDefaultLocalTTL   = time.Minute
	queuedPerLoad        = 128

	// minDuration catches a number written without its unit, as in TTL: 300.
	minDuration = time.Millisecond
	maxDuration = 10 * 365 * 24 * time.Hour
)

// Options configures a [Cache]. TTL is required, and so is Name with a Store; the rest have safe defaults.
type Options[K comparable, V any] struct {
	// Name is the same in every process that shares the cache, and is used once per Store.
	// It is made of letters, digits and "_-./".
	Name string

	// Store connects the cache to its fleet. Without one the cache lives in this process only.
	Store Store

	// Tiers says where values are kept. Default: Both.
	Tiers Tiers

	// TTL bounds how long a value is served after its load. Each lifetime is
	// drawn from 80 to 100% of it, so that keys filled together do not expire together.
	TTL time.Duration

	// LocalTTL is how often a copy is checked against Redis, in case Redis was changed behind the
	// cache's back. It applies with both tiers only. Default: half of TTL, at most a minute.
	LocalTTL time.Duration

	// NotFoundTTL is how long an absence is cached. If you set it, invalidate after inserts too.
	// Default: absences are not cached.
	NotFoundTTL time.Duration

	// Load reads a value from the source, and reports an absence with [ErrNotFound] or
	// [database/sql.ErrNoRows]. Its result is shared, so its context is not any caller's: it has its own
	// deadline and none of their values. Pass that context to any cache that Load itself reads.
	// Its goroutine is reused, so it must not return with [runtime.LockOSThread] in force.
	Load func(ctx context.Context, key K) (V, error)

	// LoadContext opts in to passing values to the loader. It is given the context of the caller who
	// starts a load, and the loader sees the values of the context that it returns.
	// Pass nothing that changes the result, such as a tenant or a transaction: other callers get that result too.
	LoadContext func(caller context.Context) context.Context

	// LoadTimeout bounds a load. The wait before it, for a slot or for another process's load,
	// is bounded by about as much again. Default: 30 seconds.
	LoadTimeout time.Duration

	// MaxLoads is how many loads this process runs at once. Default: 32.
	MaxLoads int

	// MaxQueuedLoads is how many more may wait before reads fail with [ErrOverloaded]. Default: 128 × MaxLoads.
	MaxQueuedLoads int

	// Budget replaces MaxLoads and MaxQueuedLoads with limits that several caches share.
	Budget *Budget

	// MaxBytes and MaxEntries bound process memory. With neither, MaxBytes is 64 MiB.
	MaxBytes   int64
	MaxEntries int

	// Policy chooses which copy goes when memory is full. Default: TinyLFU.
	Policy Policy

	// Size returns the bytes that a value holds. Default: an estimate from the value itself.
	Size func(V) int64

	// MaxLocalValueBytes keeps larger values out of process memory. Default: only MaxBytes does.
	MaxLocalValueBytes int64

	// MaxValueBytes keeps values that are larger, once encoded and compressed, out of Redis.
	// They still reach their callers. Default: 4 MiB.
	MaxValueBytes int

	// ShareValues promises that callers only read what they get, so that it need not be copied.
	// By default each caller gets a deep copy.
	ShareValues bool

	// Clone replaces the built-in deep copy.
	Clone func(V) V

	// Codec encodes values for Redis. The default one keeps every field, or fails and names it.
	Codec Codec[V]

	// Version separates this build's values from other builds', for when their meaning changes but their type
	// does not. Changes of type or codec are noticed without it. Invalidations reach every version.
	Version string

	// Logger receives background failures, never keys or values. Default: [slog.Default].
	Logger *slog.Logger
}

// Store is the tier that a fleet shares. Package redisstore provides it.
type Store interface {
	// Attach is for [New] alone.
	Attach(store.Spec) (store.Shelf, error)
}

// Tiers says where a cache keeps its values.
type Tiers uint8

const (
	// Both keeps values in process memory, and in Redis if there is a Store.
	Both Tiers = iota
	// LocalOnly never lets a value leave the process, so each process loads for itself.
	// Invalidations still reach the whole fleet.
	LocalOnly
	// RedisOnly keeps no copies in process memory.
	RedisOnly
)

// Policy is a way to choose which copy to evict. "larder sim" compares them on your own traffic.
type Policy uint8

const (
	// TinyLFU admits a new copy only if it is read more than the one it would replace. Scans do not disturb it.
	TinyLFU = Policy(local.TinyLFU)
	// LRU evicts the copy that was read least recently.
	LRU = Policy(local.LRU)
	// LFU evicts the copy that is read least often. Its counts decay, so an old favourite leaves.
	LFU = Policy(local.LFU)
)

// Budget is a limit on loads that caches in front of one database can share.
type Budget struct {
	slots *budget.Budget
}

// NewBudget returns a budget for maxLoads loads at once, with up to 128 times as many waiting.
// [New] refuses one whose maxLoads is not positive.
func NewBudget(maxLoads int) *Budget {
	if maxLoads <= 0 {
		return &Budget{}
	}
	return &Budget{budget.New(maxLoads, defaultQueue(maxLoads))}
}

func defaultQueue(maxLoads int) int { return min(maxLoads, 1<<20) * queuedPerLoad }

func (o *Options[K, V]) usesRedis() bool  { return o.Store != nil && o.Tiers != LocalOnly }
func (o *Options[K, V]) usesMemory() bool { return o.Tiers != RedisOnly }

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
	refuse(o.Budget != nil && (o.MaxLoads != 0 || o.MaxQueuedLoads != 0), "Budget contradicts MaxLoads and MaxQueuedLoads; set one or the others")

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

func (o *Options[K, V]) setDefaults() {
	if o.MaxBytes == 0 && o.MaxEntries == 0 {
		o.MaxBytes = defaultMaxBytes
	}
	o.LocalTTL = cmp.Or(o.LocalTTL, min(o.TTL/2, maxDefaultLocalTTL))
	o.LoadTimeout = cmp.Or(o.LoadTimeout, defaultLoadTimeout)
	o.MaxValueBytes = cmp.Or(o.MaxValueBytes, defaultMaxValueBytes)
	if o.Budget == nil {
		loads := cmp.Or(o.MaxLoads, defaultMaxLoads)
		o.Budget = &Budget{budget.New(loads, cmp.Or(o.MaxQueuedLoads, defaultQueue(loads)))}
	}
}
