package demo

import "time"

// Config says what the demo runs on. The zero value needs nothing installed.
type Config struct {
	// RedisURL names a server to use in place of a private or embedded one.
	RedisURL string
	// PostgresURL names a database to use in place of SQLite.
	PostgresURL string
	// TracePath names a file of real traffic to replay.
	TracePath string
	// Progress, if set, is called before each run, with the number of runs done.
	Progress func(done, total int, label string)
}

const (
	// queryDelay stands in for the network: each query holds its connection
	// this much longer than it needs.
	queryDelay = 4 * time.Millisecond
	// steadyTTL outlasts any run, so that only the expiry incident sees expiry.
	steadyTTL = time.Minute
	// bestsellerShare is the part of made-up traffic that reads a best-seller.
	bestsellerShare = 0.95
)

// scale is the size of the simulated shop. Each part of a run has a limit, so
// that a slow machine does not make the demo much longer.
type scale struct {
	instances   int
	capacity    int // entries in each instance's memory
	pool        int // database connections, shared by the fleet
	products    int
	bestsellers int
	expiring    int // products in the expiry incident
	warmUpReads int
	rate        int // shoppers' reads a second, over the fleet

	warmUpLimit time.Duration
	duration    time.Duration // of the measured part of a run; the outage has several
	timeout     time.Duration // after which a shopper gives up
	maxLag      time.Duration // Larder's, in the outage
}

var fullScale = scale{
	instances: 30, capacity: 200, pool: 16,
	products: 6000, bestsellers: 150, expiring: 2000,
	warmUpReads: 15000, rate: 8000,
	warmUpLimit: 2500 * time.Millisecond, duration: 3 * time.Second, timeout: 1500 * time.Millisecond,
	maxLag: 5 * time.Second, // the default
}

// embeddedScale is a smaller shop, because the embedded Redis runs scripts
// far more slowly than a real one.
func embeddedScale() scale {
	s := fullScale
	s.capacity, s.pool, s.bestsellers = 50, 4, 40
	s.products, s.expiring, s.warmUpReads, s.rate = 2000, 400, 4000, 2000
	return s
}

// poolRate is the most queries that the pool can serve in a second.
func (s scale) poolRate() int { return s.pool * int(time.Second/queryDelay) }

// readsAt is the number of reads that fill a run at the given rate.
func (s scale) readsAt(rate int) int { return int(s.duration.Seconds() * float64(rate)) }
