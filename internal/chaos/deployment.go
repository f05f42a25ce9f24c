//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/redisproc"
)

// Topology is a way to run Redis.
type Topology string

// The topologies.
const (
	Standalone Topology = "standalone"
	Sentinel   Topology = "sentinel"
	Cluster    Topology = "cluster"
)

// deployment is a run's servers.
//
// Only the schedule starts a failover, and it kills the old primary or has it hand over. A failover that
// the servers chose could leave a deposed primary running, which is a documented limit of the promises.
type deployment struct {
	addrs       []string // what a client is given
	primaryName string
	cluster     *redisproc.Cluster

	primaries func() ([]*redisproc.Server, error)
	replicaOf func(primary *redisproc.Server) (*redisproc.Server, error)
	promote   func(replica *redisproc.Server) error
	settle    func() error
	close     func() error
}

func deploy(ctx context.Context, topology Topology) (*deployment, error) {
	switch topology {
	case Standalone:
		s, err := redisproc.New()
		if err != nil {
			return nil, err
		}
		return &deployment{
			addrs: []string{s.Addr}, settle: func() error { return nil }, close: s.Close,
			primaries: func() ([]*redisproc.Server, error) { return []*redisproc.Server{s}, nil },
		}, nil
	case Sentinel:
		return deploySentinel(ctx)
	case Cluster:
		c, err := redisproc.NewCluster(3, 1, "--cluster-node-timeout", "3000")
		if err != nil {
			return nil, err
		}
		return &deployment{
			addrs: c.Addrs(), cluster: c,
			primaries: c.Primaries, replicaOf: c.ReplicaOf, promote: c.Promote, settle: c.Settle, close: c.Close,
		}, nil
	}
	return nil, fmt.Errorf("unknown topology %q: want %s, %s or %s", topology, Standalone, Sentinel, Cluster)
}

func deploySentinel(ctx context.Context) (*deployment, error) {
	s, err := redisproc.NewSentinel()
	if err != nil {
		return nil, err
	}
	watcher := redis.NewSentinelClient(&redis.Options{Addr: s.Addrs()[0]})
	defer watcher.Close()
	if err := watcher.Set(ctx, s.Name, "down-after-milliseconds", fmt.Sprint(patience.Milliseconds())).Err(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return &deployment{
		addrs: s.Addrs(), primaryName: s.Name, settle: s.Settle, close: s.Close,
		primaries: func() ([]*redisproc.Server, error) {
			primary, err := s.Primary()
			return []*redisproc.Server{primary}, err
		},
		replicaOf: func(*redisproc.Server) (*redisproc.Server, error) { return s.Replica() },
		promote:   func(*redisproc.Server) error { return s.Failover() },
	}, nil
}
