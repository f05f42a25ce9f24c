package metrics

import (
	"github.com/larder/larder"
	"github.com/larder/larder/internal/observe"
	"github.com/larder/larder/redisstore"
)

func one[S any](read func(*S) float64) []Series[S] { return []Series[S]{{Read: read}} }

// OfCache lists the metrics that each cache has.
var OfCache = []Metric[larder.Stats]{
	{
		Name: "larder.cache.hits", Unit: "{hit}", Kind: Counter, Label: "tier",
		Help: "Reads that memory answered, and flights that Redis answered.",
		Series: []Series[larder.Stats]{
			{"memory", func(s *larder.Stats) float64 { return float64(s.LocalHits) }},
			{"redis", func(s *larder.Stats) float64 { return float64(s.RedisHits) }},
		},
	},
	{
		Name: "larder.cache.misses", Unit: "{miss}", Kind: Counter, Label: "tier",
		Help: "Reads that memory could not answer, and flights that found nothing in Redis at first.",
		Series: []Series[larder.Stats]{
			{"memory", func(s *larder.Stats) float64 { return float64(s.LocalMisses) }},
			{"redis", func(s *larder.Stats) float64 { return float64(s.RedisMisses) }},
		},
	},
	{
		Name: "larder.cache.stale_answers", Unit: "{read}", Kind: Counter,
		Help:   "Reads answered from a stale window.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.StaleHits) }),
	},
	{
		Name: "larder.cache.filtered_reads", Unit: "{read}", Kind: Counter,
		Help:   "Misses that the filter of KnownKeys answered.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.Filtered) }),
	},
	{
		Name: "larder.cache.coalesced_reads", Unit: "{read}", Kind: Counter,
		Help:   "Misses that shared another caller's flight.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.Coalesced) }),
	},
	{
		Name: "larder.cache.lease.waits", Unit: "{flight}", Kind: Counter,
		Help:   "Flights that waited for another process's load.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.LeaseWaits) }),
	},
	{
		Name: "larder.cache.lease.refusals", Unit: "{flight}", Kind: Counter,
		Help:   "Flights that Redis answered with an error, as when it is full or read-only.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.RefusedLeases) }),
	},
	{
		Name: "larder.cache.redis.errors", Unit: "{flight}", Kind: Counter,
		Help:   "Flights that went on without Redis, or whose fill failed.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.RedisErrors) }),
	},
	{
		Name: "larder.cache.corrupt_entries", Unit: "{entry}", Kind: Counter,
		Help:   "Entries in Redis that could not be read.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.CorruptEntries) }),
	},
	{
		Name: "larder.cache.loads", Unit: "{key}", Kind: Counter,
		Help:   "Keys asked of the source.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.Loads) }),
	},
	{
		Name: "larder.cache.load.errors", Unit: "{key}", Kind: Counter,
		Help:   "Keys whose load failed. An absence is not a failure.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.LoadErrors) }),
	},
	{
		Name: "larder.cache.load.duration", Unit: Seconds, Kind: Histogram, Timing: observe.LoadTime,
		Help:    "Time taken by a call of the loader. A batch is one call.",
		Latency: func(s *larder.Stats) larder.Latency { return s.LoadLatency },
	},
	{
		Name: "larder.cache.shed_loads", Unit: "{flight}", Kind: Counter,
		Help:   "Flights that ended with ErrOverloaded.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.LoadsShed) }),
	},
	{
		Name: "larder.cache.refreshes", Unit: "{flight}", Kind: Counter,
		Help:   "Flights in the background.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.Refreshes) }),
	},
	{
		Name: "larder.cache.refresh.errors", Unit: "{flight}", Kind: Counter,
		Help:   "Flights in the background that failed.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.RefreshErrors) }),
	},
	{
		Name: "larder.cache.rejected_fills", Unit: "{value}", Kind: Counter,
		Help:   "Values not stored because their lease was gone, usually to an invalidation.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.RejectedFills) }),
	},
	{
		Name: "larder.cache.oversize_values", Unit: "{value}", Kind: Counter,
		Help:   "Values that MaxValueBytes kept out of Redis.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.OversizeValues) }),
	},
	{
		Name: "larder.cache.evictions", Unit: "{entry}", Kind: Counter, Label: "cause",
		Help: "Copies removed from process memory.",
		Series: []Series[larder.Stats]{
			{"size", func(s *larder.Stats) float64 { return float64(s.Evictions) }},
			{"age", func(s *larder.Stats) float64 { return float64(s.Expirations) }},
			{"invalidation", func(s *larder.Stats) float64 { return float64(s.Drops) }},
		},
	},
	{
		Name: "larder.cache.entries", Unit: "{entry}", Kind: Level, Label: "kind",
		Help: "Entries in process memory.",
		Series: []Series[larder.Stats]{
			{"value", func(s *larder.Stats) float64 { return float64(s.Entries) }},
			{"absence", func(s *larder.Stats) float64 { return float64(s.Absences) }},
		},
	},
	{
		Name: "larder.cache.memory.usage", Unit: Bytes, Kind: Level,
		Help:   "Estimated size of the entries in process memory.",
		Series: one(func(s *larder.Stats) float64 { return float64(s.Bytes) }),
	},
}

// OfStore lists the metrics that each store has.
var OfStore = []Metric[redisstore.Stats]{
	{
		Name: "larder.store.redis.duration", Unit: Seconds, Kind: Histogram, Timing: observe.RedisTime,
		Help:    "Time from sending a pipeline to its reply or its timeout.",
		Latency: func(s *redisstore.Stats) larder.Latency { return s.RedisLatency },
	},
	{
		Name: "larder.store.primaries", Unit: "{server}", Kind: Level,
		Help:   "Redis primaries that have keys.",
		Series: one(func(s *redisstore.Stats) float64 { return float64(s.Primaries) }),
	},
	{
		Name: "larder.store.open_breakers", Unit: "{server}", Kind: Level,
		Help:   "Primaries that reads now go without.",
		Series: one(func(s *redisstore.Stats) float64 { return float64(s.OpenBreakers) }),
	},
	{
		Name: "larder.store.link.age", Unit: Seconds, Kind: Gauge,
		Help:   "Time since this process was last proven to have heard every invalidation.",
		Series: one(func(s *redisstore.Stats) float64 { return s.LinkAge.Seconds() }),
	},
	{
		Name: "larder.store.link.max_lag", Unit: Seconds, Kind: Gauge,
		Help:   "The option MaxLag: the link age past which copies are not trusted.",
		Series: one(func(s *redisstore.Stats) float64 { return s.MaxLag.Seconds() }),
	},
	{
		Name: "larder.store.link.gaps", Unit: "{gap}", Kind: Counter,
		Help:   "Times that a link began anew and discarded the copies that it covers, start-up included.",
		Series: one(func(s *redisstore.Stats) float64 { return float64(s.Gaps) }),
	},
	{
		Name: "larder.store.invalidation.lag", Unit: Seconds, Kind: Histogram, Timing: observe.InvalidationLag,
		Help:    "Time that a heartbeat takes along the path of invalidations.",
		Latency: func(s *redisstore.Stats) larder.Latency { return s.InvalidationLag },
	},
	{
		Name: "larder.store.owed_invalidations", Unit: "{invalidation}", Kind: Level,
		Help:   "Keys, tags and clears that have yet to reach Redis.",
		Series: one(func(s *redisstore.Stats) float64 { return float64(s.Owed) }),
	},
}
