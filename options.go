package larder

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"time"

	"github.com/larder/larder/internal/budget"
	"github.com/larder/larder/internal/local"
	"github.com/larder/larder/internal/store"
)

const (
	defaultMaxBytes        = 64 << 20
	defaultMaxValueBytes   = 4 << 20
	defaultMaxLoads        = 32
	defaultLoadTimeout     = 30 * time.Second
	maxDefaultLocalTTL     = time.Minute
	defaultMaxBatch        = 100
	defaultSoftTimeout     = 500 * time.Millisecond
	defaultKnownKeysMaxAge = time.Hour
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

	// Lifetime bounds one value's life further, stale windows included: say, to the time left to a token.
	// Zero or less means that it is not cached. Return math.MaxInt64 to leave a value to TTL and the windows.
	Lifetime func(key K, value V) time.Duration

	// Tags names the groups that a value belongs to, for [Cache.InvalidateTags]: up to 4,096 tags, of 256 KiB in all.
	// They are stored with the value, so change Version when this function begins to give others.
	Tags func(key K, value V) []string

	// ReplicaLag is your bound on how far the loader's database may be behind. A value whose load begins within it
	// after an invalidation lives only until the bound passes, as does whatever other loaders build from it.
	// A process counts its own start, and a gap in its link, as an invalidation of everything.
	// Default: the loader reads the primary.
	ReplicaLag time.Duration

	// LocalTTL is how often a copy is checked against Redis, in case Redis was changed behind the
	// cache's back. It applies with both tiers only. Default: half of TTL, at most a minute.
	LocalTTL time.Duration

	// NotFoundTTL is how long an absence is cached. If you set it, invalidate after inserts too.
	// Absences get a tenth as much memory again as values. Default: they are not cached.
	NotFoundTTL time.Duration

	// StaleWhileRevalidate is how long past TTL a value is still returned at once, while it is refreshed in the background.
	StaleWhileRevalidate time.Duration

	// StaleIfError is how long past TTL a value answers for a load that fails, is shed, or outlasts SoftTimeout or
	// the caller's deadline. It also keeps copies in service while the link is down, so MaxLag no longer bounds them.
	StaleIfError time.Duration

	// SoftTimeout is how long a caller waits for a load if StaleIfError has a value for it. Default: 500 ms.
	SoftTimeout time.Duration

	// EarlyRefresh is the beta of XFetch. A read refreshes a value in the background if the time left to it is
	// under beta × its last load's duration × −ln(random), and under a quarter of its life. Default: 1. Negative is off.
	EarlyRefresh float64

	// RefreshAhead renews a value by timer when this share of its life is left, up to 0.9,
	// if it has been read since it was loaded. See also [Cache.Pin]. Default: off.
	RefreshAhead float64

	// Load reads a value from the source, and reports an absence with [ErrNotFound] or
	// [database/sql.ErrNoRows]. Its result is shared, so its context is not any caller's: it has its own
	// deadline and none of their values. Pass that context to any cache that Load itself reads.
	// Its goroutine is reused, so it must not return with [runtime.LockOSThread] in force.
	Load func(ctx context.Context, key K) (V, error)

	// LoadMany reads several values at once, and leaves out the keys that do not exist. An error fails all of them,
	// unless it is its own [*BatchError], and comes with a map. It also serves concurrent misses and refreshes of single keys.
	// Either loader alone is enough; with both, Load serves batches of one.
	LoadMany func(ctx context.Context, keys []K) (map[K]V, error)

	// MaxBatch is the most keys that LoadMany is given. Default: 100.
	MaxBatch int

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

	// WarmStart has running processes share their hottest keys, up to 20,000, and a new one
	// fetch those from Redis. It never loads. [Cache.Ready] waits for it.
	WarmStart bool

	// WarmProgress is told how many keys a [Cache.Warm] has done so far, and how many of those failed.
	WarmProgress func(done, failed int)

	// KnownKeys lists every key that exists, from the primary database. A Bloom filter of them then answers reads of other
	// keys with [ErrNotFound]. You must invalidate after each insert, which adds the key in every process.
	// Each process calls it at the start, at intervals, and after a gap in the link, outside MaxLoads. It needs a Store.
	KnownKeys func(ctx context.Context) iter.Seq2[K, error]

	// KnownKeysMaxAge is how long a filter is trusted. It is rebuilt before then. Default: an hour.
	KnownKeysMaxAge time.Duration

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
	Attach(store.Spec) error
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

func (o *Options[K, V]) usesRedis() bool  { return o.Store != nil && o.Tiers != LocalOnly }
func (o *Options[K, V]) usesMemory() bool { return o.Tiers != RedisOnly }
func (o *Options[K, V]) hasLoader() bool  { return o.Load != nil || o.LoadMany != nil }

func (o *Options[K, V]) staleWindow() time.Duration {
	return max(o.StaleWhileRevalidate, o.StaleIfError)
}

func (o *Options[K, V]) setDefaults() {
	if o.MaxBytes == 0 && o.MaxEntries == 0 {
		o.MaxBytes = defaultMaxBytes
	}
	o.LocalTTL = cmp.Or(o.LocalTTL, min(o.TTL/2, maxDefaultLocalTTL))
	o.LoadTimeout = cmp.Or(o.LoadTimeout, defaultLoadTimeout)
	o.SoftTimeout = cmp.Or(o.SoftTimeout, defaultSoftTimeout)
	o.EarlyRefresh = cmp.Or(o.EarlyRefresh, 1)
	o.MaxBatch = cmp.Or(o.MaxBatch, defaultMaxBatch)
	o.KnownKeysMaxAge = cmp.Or(o.KnownKeysMaxAge, defaultKnownKeysMaxAge)
	o.MaxValueBytes = cmp.Or(o.MaxValueBytes, defaultMaxValueBytes)
	if o.Budget == nil {
		loads := cmp.Or(o.MaxLoads, defaultMaxLoads)
		o.Budget = &Budget{budget.New(loads, cmp.Or(o.MaxQueuedLoads, defaultQueue(loads)))}
	}
}
