package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"

	"github.com/larder/larder/internal/redisproc"
)

// A lab holds what the rows share.
type lab struct {
	config
	version   string
	near, far *site // one server, directly and with 1 ms added
	cluster   *site // started when a row first needs it
	closers   []func() error

	profiling bool // during Larder's turns, with -cpuprofile
	profiled  int
}

// A site is a deployment of Redis, as clients reach it.
type site struct {
	addrs     []string
	servers   []*redisproc.Server
	roundTrip time.Duration
}

// A place finds or starts a site.
type place func(*lab) (*site, error)

func near(l *lab) (*site, error) { return l.near, nil }
func far(l *lab) (*site, error)  { return l.far, nil }

func clustered(l *lab) (*site, error) {
	if l.cluster == nil {
		// The tests' short timeout would have a busy machine declare nodes dead.
		c, err := redisproc.NewCluster(3, 0, "--cluster-node-timeout", "15000")
		if err != nil {
			return nil, err
		}
		l.closers = append(l.closers, c.Close)
		l.cluster = &site{addrs: c.Addrs(), servers: c.Servers}
	}
	return l.cluster, nil
}

func (l *lab) start() error {
	if l.profiles != "" {
		if err := os.MkdirAll(l.profiles, 0o755); err != nil {
			return err
		}
	}
	server, err := redisproc.New()
	if err != nil {
		return err
	}
	l.closers = append(l.closers, server.Close)
	l.near = &site{addrs: []string{server.Addr}, servers: []*redisproc.Server{server}}
	fields, err := info(server, "server")
	if err != nil {
		return err
	}
	l.version = fields["redis_version"]
	if err := l.near.ping(); err != nil {
		return err
	}
	l.far, err = l.delayed(time.Millisecond)
	return err
}

// delayed returns the single server behind a proxy that adds d to each round trip.
func (l *lab) delayed(d time.Duration) (*site, error) {
	proxy, err := newProxy(l.near.addrs[0], d)
	if err != nil {
		return nil, err
	}
	l.closers = append(l.closers, proxy.Close)
	s := &site{addrs: []string{proxy.Addr().String()}, servers: l.near.servers}
	return s, s.ping()
}

func (l *lab) close() {
	for _, stop := range slices.Backward(l.closers) {
		_ = stop() // the figures are already out
	}
}

// client returns a go-redis client with the default settings, but for those in opts.
func (s *site) client(opts redis.UniversalOptions) redis.UniversalClient {
	opts.Addrs = s.addrs
	return redis.NewUniversalClient(&opts)
}

func (s *site) ping() error {
	rdb := s.client(redis.UniversalOptions{})
	defer rdb.Close()
	times := make([]time.Duration, 15)
	for i := range times {
		start := time.Now()
		if err := rdb.Ping(context.Background()).Err(); err != nil {
			return err
		}
		times[i] = time.Since(start)
	}
	s.roundTrip = quantile(times, 0.5).Round(time.Microsecond)
	return nil
}

// flush empties the servers, and with them their tables of tracked keys.
func (s *site) flush() error {
	for _, server := range s.servers {
		if _, err := server.Do("FLUSHALL"); err != nil {
			return err
		}
	}
	return nil
}

func info(server *redisproc.Server, section string) (map[string]string, error) {
	reply, err := server.Do("INFO", section)
	if err != nil {
		return nil, err
	}
	fields := map[string]string{}
	for line := range strings.Lines(fmt.Sprint(reply)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	return fields, nil
}

// sum adds up fields of INFO over all the servers.
func (s *site) sum(section string, names ...string) (total float64, err error) {
	for _, server := range s.servers {
		fields, err := info(server, section)
		if err != nil {
			return 0, err
		}
		for _, name := range names {
			n, err := strconv.ParseFloat(fields[name], 64)
			if err != nil {
				return 0, fmt.Errorf("%s in INFO: %w", name, err)
			}
			total += n
		}
	}
	return total, nil
}

// A cost is what some work took. Its times are in seconds.
type cost struct {
	ops                    int
	wall, ownCPU, redisCPU float64
}

func (c *cost) add(d cost) {
	*c = cost{c.ops + d.ops, c.wall + d.wall, c.ownCPU + d.ownCPU, c.redisCPU + d.redisCPU}
}

func (c cost) rate() float64 { return float64(c.ops) / c.wall }

// each returns one of c's times as microseconds for each operation.
func (c cost) each(seconds float64) float64 { return seconds * 1e6 / float64(c.ops) }

// timed runs work, which returns how many operations it did.
func (l *lab) timed(s *site, work func() (int, error)) (cost, error) {
	if l.profiling {
		l.profiled++
		f, err := os.Create(filepath.Join(l.profiles, fmt.Sprintf("%04d.pprof", l.profiled)))
		if err != nil {
			return cost{}, err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return cost{}, err
		}
		defer pprof.StopCPUProfile()
	}
	redisCPU := func() (float64, error) { return s.sum("cpu", "used_cpu_sys", "used_cpu_user") }
	redisBefore, err := redisCPU()
	if err != nil {
		return cost{}, err
	}
	ownBefore, start := ownCPU(), time.Now()
	ops, err := work()
	c := cost{ops: ops, wall: time.Since(start).Seconds(), ownCPU: ownCPU() - ownBefore}
	if err != nil {
		return c, err
	}
	redisAfter, err := redisCPU()
	c.redisCPU = redisAfter - redisBefore
	return c, err
}

func ownCPU() float64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // fails only for bad arguments
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}
