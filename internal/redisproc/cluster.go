package redisproc

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

const slotCount = 16384

var clusterArgs = []string{
	"--cluster-enabled", "yes",
	"--cluster-node-timeout", "1500",
	"--cluster-require-full-coverage", "no",
	"--cluster-replica-validity-factor", "0",
	"--cluster-allow-replica-migration", "no",
}

// Cluster is a Redis Cluster. Its methods leave out the nodes that are stopped or
// frozen, and those that name a node wait until the rest agree. AddPrimary must
// not be called concurrently with any other.
type Cluster struct {
	// Servers are the first primaries in the order of their slots, then their
	// replicas, then the nodes that AddPrimary added.
	Servers []*Server

	args []string
}

// NewCluster starts a cluster with its slots shared evenly, and waits until it
// has settled. That takes two seconds at least, for which a new primary refuses
// commands. args go to every node, and override the defaults.
func NewCluster(primaries, replicasEach int, args ...string) (*Cluster, error) {
	if primaries < 1 || replicasEach < 0 {
		return nil, fmt.Errorf("a cluster cannot have %d primaries with %d replicas each", primaries, replicasEach)
	}
	c := &Cluster{args: slices.Concat(clusterArgs, replicationArgs, args)}
	if err := c.start(primaries, replicasEach); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start(primaries, replicasEach int) error {
	for i := range primaries * (1 + replicasEach) {
		first, end := 0, 0
		if i < primaries {
			first, end = i*slotCount/primaries, (i+1)*slotCount/primaries
		}
		if _, err := c.add(first, end); err != nil {
			return err
		}
	}
	for i, replica := range c.Servers[primaries:] {
		id, err := c.Servers[i%primaries].nodeID()
		if err != nil {
			return err
		}
		err = await("a replica to meet its primary", func() error { return replica.do("CLUSTER", "REPLICATE", id).Err() })
		if err != nil {
			return err
		}
	}
	return c.Settle()
}

// add starts a node with the slots from first up to end, and introduces it to
// every other node, which is quicker than gossip.
func (c *Cluster) add(first, end int) (*Server, error) {
	server, err := New(c.args...)
	if err != nil {
		return nil, err
	}
	others := c.live()
	c.Servers = append(c.Servers, server)
	if first < end {
		addSlots := []any{"CLUSTER", "ADDSLOTS"}
		for slot := first; slot < end; slot++ {
			addSlots = append(addSlots, slot)
		}
		// Distinct epochs spare the primaries a round of collisions.
		err = errors.Join(server.do(addSlots...).Err(), server.do("CLUSTER", "SET-CONFIG-EPOCH", len(c.Servers)).Err())
	}
	for _, other := range others {
		host, port := other.hostPort()
		err = errors.Join(err, server.do("CLUSTER", "MEET", host, port).Err())
	}
	return server, err
}

// AddPrimary adds a primary with no slots, and waits until the cluster has settled.
func (c *Cluster) AddPrimary() (*Server, error) {
	server, err := c.add(0, 0)
	if err != nil {
		return nil, err
	}
	return server, c.Settle()
}

// Addrs returns the addresses of all the nodes.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Servers))
	for i, s := range c.Servers {
		addrs[i] = s.Addr
	}
	return addrs
}

func (c *Cluster) live() []*Server {
	return slices.DeleteFunc(slices.Clone(c.Servers), func(s *Server) bool { return !s.live() })
}

// Primaries returns the primaries in the order of Servers. One that is down is
// among them for as long as it has slots.
func (c *Cluster) Primaries() ([]*Server, error) {
	nodes, err := c.agreed()
	var primaries []*Server
	for _, n := range nodes {
		if n.follows == "" {
			primaries = append(primaries, n.server)
		}
	}
	return primaries, err
}

// Owner returns the primary that serves a slot.
func (c *Cluster) Owner(slot int) (*Server, error) {
	nodes, err := c.agreed()
	if err != nil {
		return nil, err
	}
	return nodes.owner(slot)
}

// Slot returns the slot of a key.
func (c *Cluster) Slot(key string) (int, error) {
	live := c.live()
	if len(live) == 0 {
		return 0, errNoNode
	}
	return live[0].do("CLUSTER", "KEYSLOT", key).Int()
}

// ReplicaOf returns a working replica of a primary.
func (c *Cluster) ReplicaOf(primary *Server) (*Server, error) {
	nodes, err := c.agreed()
	if err != nil {
		return nil, err
	}
	for _, n := range nodes {
		if nodes.primaryOf(n.server) == primary {
			return n.server, nil
		}
	}
	return nil, fmt.Errorf("%s has no working replica", primary.Addr)
}

// Promote makes a replica the primary of its shard, and waits until the nodes
// agree. The handover is graceful and loses no write if the primary is up and
// replication is not cut. Otherwise the replica takes over with what it has.
// Promote does nothing to a node that the cluster has already promoted.
func (c *Cluster) Promote(replica *Server) error {
	if !replica.live() {
		return fmt.Errorf("promote %s: it is stopped or frozen", replica.Addr)
	}
	var asked time.Time
	return await("a promotion", func() error {
		nodes, err := c.view()
		if err != nil {
			return err
		}
		primary := nodes.primaryOf(replica)
		if primary == nil {
			return nil
		}
		// Redis gives up a graceful handover after five seconds.
		if time.Since(asked) > 6*time.Second {
			info, err := replica.fields("INFO", "replication")
			if err != nil {
				return err
			}
			failover := []any{"CLUSTER", "FAILOVER"}
			if !primary.live() || info["master_link_status"] != "up" {
				failover = append(failover, "TAKEOVER")
			}
			if err := replica.do(failover...).Err(); err != nil {
				return err
			}
			asked = time.Now()
		}
		return fmt.Errorf("%s is still a replica", replica.Addr)
	})
}

// Settle waits until the nodes agree, serve commands, and have their replicas in sync.
func (c *Cluster) Settle() error {
	var nodes layout
	err := await("the cluster to settle", func() (err error) {
		if nodes, err = c.view(); err != nil {
			return err
		}
		for _, s := range c.live() {
			if err := serving(s, nodes); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, n := range nodes {
		if primary := nodes.primaryOf(n.server); primary != nil && primary.live() {
			if err := awaitSync(primary, n.server); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close stops all the nodes and removes their directories.
func (c *Cluster) Close() error { return closeAll(c.Servers) }
