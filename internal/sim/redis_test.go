package sim

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/testserver"
)

// Redis's LRU clock ticks once a second and its LFU counts decay on the minute,
// so the traffic has to take real time. The model is given the time at which
// each batch was really sent, so a slow machine changes both results alike.
func TestRedisModelsMatchARealServer(t *testing.T) {
	for name, policy := range map[string]redisPolicy{"allkeys-lru": allKeysLRU, "allkeys-lfu": allKeysLFU} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// At this hz the server's cached clock is at most 2 ms behind.
			server := testserver.Redis(t, "--maxmemory", "5mb", "--maxmemory-policy", name, "--hz", "500")
			traffic := shiftingTraffic()
			hits, held := playOnRedis(t, server.Client(), traffic)

			percent := func(hits int) float64 { return 100 * float64(hits) / float64(len(traffic.requests)) }
			modelled := percent(hitsOf(t, traffic, newRedis(traffic, held, 0, policy)))
			t.Logf("%d keys held: Redis hit %.2f%%, and the model %.2f%%", held, percent(hits), modelled)
			if math.Abs(modelled-percent(hits)) > 2 {
				t.Error("they are more than 2 points apart")
			}
		})
	}
}

// shiftingTraffic reads a hot set, which is replaced halfway, among keys that
// are read once. LRU, LFU and random eviction each do differently on it.
func shiftingTraffic() *Traffic {
	const requests, hot = 64_000, 2000
	random := rand.New(rand.NewPCG(5, 6))
	t := &Traffic{keys: 2 * hot}
	for i := range requests {
		key := int32(random.IntN(hot) + hot*(2*i/requests))
		if random.IntN(2) == 0 {
			key = int32(t.keys)
			t.keys++
		}
		t.requests = append(t.requests, key)
	}
	return t
}

// playOnRedis notes the traffic's times, and returns the hits and the mean
// number of keys that the server held once it was full.
func playOnRedis(t *testing.T, rdb *redis.Client, traffic *Traffic) (hits int, held int64) {
	t.Helper()
	const batch = 50 // small, because buffers count towards maxmemory
	pace := time.NewTicker(5 * time.Millisecond)
	defer pace.Stop()
	value := strings.Repeat("v", 600)
	var samples int64
	for start := 0; start < len(traffic.requests); start += batch {
		<-pace.C
		pipe := rdb.Pipeline()
		now := pipe.Time(t.Context())
		var stored []*redis.BoolCmd
		for _, key := range traffic.requests[start : start+batch] {
			// One command that touches the key on a hit, and stores it on a miss.
			stored = append(stored, pipe.SetNX(t.Context(), strconv.Itoa(int(key)), value, 0))
		}
		size := pipe.DBSize(t.Context())
		if _, err := pipe.Exec(t.Context()); err != nil {
			t.Fatal(err)
		}
		for _, miss := range stored {
			traffic.seconds = append(traffic.seconds, uint32(now.Val().Unix()))
			if !miss.Val() {
				hits++
			}
		}
		if start > len(traffic.requests)/2 {
			held, samples = held+size.Val(), samples+1
		}
	}
	return hits, held / samples
}

func TestRedisCountsDecayByTheMinute(t *testing.T) {
	for now, want := range map[int64]int64{59: 7, 60: 6, 185: 4, 6000: 0} {
		model := redisModel{now: now}
		if got := model.decayed(redisObject{touched: 58, count: 7}); got != want {
			t.Errorf("at %d s the count is %d, want %d", now, got, want)
		}
	}
}
