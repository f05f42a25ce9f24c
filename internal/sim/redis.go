package sim

import (
	"math"
	"math/rand/v2"
	"slices"
)

// Redis's defaults and constants.
const (
	redisSamples    = 5 // maxmemory-samples
	redisPool       = 16
	redisLogFactor  = 10 // lfu-log-factor
	redisFirstCount = 5
	redisDecay      = 60 // lfu-decay-time, in seconds
)

type redisPolicy int

const (
	allKeysLRU redisPolicy = iota
	allKeysLFU
)

// redisModel evicts as Redis does: it samples a few keys into a pool of the
// worst seen so far, and evicts the pool's worst.
type redisModel struct {
	*Traffic
	policy         redisPolicy
	rate           int // 0 to use the traffic's times
	capacity, used int64
	random         *rand.Rand

	now     int64 // whole seconds, which is all that Redis's LRU clock tells
	objects []redisObject
	places  []int32     // by key: its index in objects plus 1, or 0
	pool    []candidate // by ascending idleness
}

type redisObject struct {
	key     int32
	touched uint32
	count   uint8 // logarithmic
}

// candidate keeps the idleness that it was sampled with, even if it is read afterwards.
type candidate struct {
	key  int32
	idle int64
}

func newRedis(t *Traffic, capacity int64, rate int, p redisPolicy) *redisModel {
	return &redisModel{
		Traffic: t, policy: p, rate: rate, capacity: capacity,
		random: rand.New(rand.NewPCG(1, 2)),
		places: make([]int32, t.keys),
	}
}

func (r *redisModel) read(i int) bool {
	if r.rate > 0 {
		r.now = int64(i / r.rate)
	} else {
		r.now = max(r.now, int64(r.seconds[i]))
	}
	key := r.requests[i]
	if place := r.places[key]; place != 0 {
		r.touch(&r.objects[place-1])
		return true
	}
	if r.weight(key) > r.capacity {
		return false
	}
	r.objects = append(r.objects, redisObject{key, uint32(r.now), redisFirstCount})
	r.places[key] = int32(len(r.objects))
	for r.used += r.weight(key); r.used > r.capacity; {
		r.evict()
	}
	return false
}

func (r *redisModel) touch(o *redisObject) {
	if r.policy == allKeysLFU {
		count := r.decayed(*o)
		if count < math.MaxUint8 && r.random.Int64N(max(0, count-redisFirstCount)*redisLogFactor+1) == 0 {
			count++
		}
		o.count = uint8(count)
	}
	o.touched = uint32(r.now)
}

// decayed is o's count, less one for each minute that has begun since it was touched.
func (r *redisModel) decayed(o redisObject) int64 {
	return max(0, int64(o.count)-(r.now/redisDecay-int64(o.touched)/redisDecay))
}

func (r *redisModel) idleness(o redisObject) int64 {
	if r.policy == allKeysLFU {
		return math.MaxUint8 - r.decayed(o)
	}
	return r.now - int64(o.touched)
}

// evict samples once, and removes a key unless all in the pool are gone already.
func (r *redisModel) evict() {
	// Copying the samples first lets their cache misses overlap.
	var samples [redisSamples]redisObject
	for i := range samples {
		samples[i] = r.objects[r.random.IntN(len(r.objects))]
	}
	for _, o := range samples {
		r.consider(candidate{o.key, r.idleness(o)})
	}
	for len(r.pool) > 0 {
		key := r.pool[len(r.pool)-1].key
		r.pool = r.pool[:len(r.pool)-1]
		if place := r.places[key]; place != 0 {
			last := r.objects[len(r.objects)-1]
			r.objects[place-1], r.places[last.key] = last, place
			r.objects, r.places[key] = r.objects[:len(r.objects)-1], 0
			r.used -= r.weight(key)
			return
		}
	}
}

func (r *redisModel) consider(c candidate) {
	at := 0
	for at < len(r.pool) && r.pool[at].idle < c.idle {
		at++
	}
	if len(r.pool) < redisPool {
		r.pool = slices.Insert(r.pool, at, c)
	} else if at > 0 {
		copy(r.pool, r.pool[1:at])
		r.pool[at-1] = c
	}
}

func (*redisModel) close() {}
