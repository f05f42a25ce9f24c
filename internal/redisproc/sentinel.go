package redisproc

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const sentinelConfig = `sentinel monitor %[1]s %[2]s %[3]s 1
sentinel down-after-milliseconds %[1]s 1000
sentinel failover-timeout %[1]s 3000
`

// Sentinel is a primary and a replica under one sentinel, which fails over by
// itself when the primary has been silent for a second. Failover and Settle must
// not be called concurrently.
type Sentinel struct {
	// Name is what the sentinel calls the primary.
	Name string
	// Servers are the two data servers. The first starts as the primary.
	Servers []*Server

	watcher *Server
	settled *Server // the primary at the last Failover or Settle
}

// NewSentinel starts the servers and waits until a failover is possible. args go to the data servers.
func NewSentinel(args ...string) (*Sentinel, error) {
	s := &Sentinel{Name: "larder"}
	if err := s.start(slices.Concat(replicationArgs, args)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Sentinel) start(args []string) (err error) {
	for range 2 {
		server, err := New(args...)
		if err != nil {
			return err
		}
		s.Servers = append(s.Servers, server)
	}
	// The replica comes first: a sentinel looks for new ones only every ten seconds.
	if err := follow(s.Servers[0], s.Servers[1]); err != nil {
		return err
	}
	host, port := s.Servers[0].hostPort()
	if s.watcher, err = create(&Server{sentinel: fmt.Sprintf(sentinelConfig, s.Name, host, port)}); err != nil {
		return err
	}
	return s.Settle()
}

// Addrs returns the addresses of the sentinels.
func (s *Sentinel) Addrs() []string { return []string{s.watcher.Addr} }

// Primary returns the server that the sentinel names as the primary.
func (s *Sentinel) Primary() (*Server, error) {
	hostPort, err := s.watcher.do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", s.Name).StringSlice()
	if err != nil {
		return nil, err
	}
	return serverAt(s.Servers, strings.Join(hostPort, ":"))
}

// Replica returns the server that is not the primary.
func (s *Sentinel) Replica() (*Server, error) {
	primary, err := s.Primary()
	if err != nil {
		return nil, err
	}
	return s.other(primary), nil
}

func (s *Sentinel) other(server *Server) *Server {
	return s.Servers[1-slices.Index(s.Servers, server)]
}

// Failover has the replica promoted, and waits until the sentinel names it. If
// the primary is down and the sentinel has already replaced it, that counts.
// A deposed primary that still runs takes writes until Settle, or until the
// sentinel demotes it ten seconds or more later.
func (s *Sentinel) Failover() (err error) {
	old := s.settled
	if old.live() {
		if old, err = s.Primary(); err != nil {
			return err
		}
	}
	return await("a failover", func() error {
		// Clients hear of the new primary only when the failover has ended.
		state, err := s.state()
		if err != nil {
			return err
		}
		if strings.Contains(state["flags"], "failover_in_progress") {
			return errors.New("it is in progress")
		}
		if _, port := old.hostPort(); state["port"] != port {
			s.settled = s.other(old)
			return nil
		}
		return errors.Join(errors.New("it has not begun"), s.watcher.do("SENTINEL", "FAILOVER", s.Name).Err())
	})
}

// Settle waits until the sentinel names a working primary and the other server,
// unless it is stopped or frozen, is in sync and fit for promotion. It demotes a
// deposed or restarted server itself, as the sentinel would later.
func (s *Sentinel) Settle() error {
	return await("the sentinel to settle", func() error {
		state, err := s.state()
		if err != nil {
			return err
		}
		primary, err := serverAt(s.Servers, state["ip"]+":"+state["port"])
		if err != nil {
			return err
		}
		if state["flags"] != "master" || !primary.live() {
			return fmt.Errorf("the primary %s is down or being replaced (%s)", primary.Addr, state["flags"])
		}
		s.settled = primary
		replica := s.other(primary)
		if !replica.live() {
			return nil
		}
		replicas, err := s.watcher.do("SENTINEL", "REPLICAS", s.Name).Slice()
		if err != nil {
			return err
		}
		if len(replicas) != 1 || pairs(replicas[0])["flags"] != "slave" {
			return fmt.Errorf("the sentinel has no working replica: %v", replicas)
		}
		return follow(primary, replica)
	})
}

// state returns what the sentinel knows of the primary.
func (s *Sentinel) state() (map[string]string, error) {
	reply, err := s.watcher.Do("SENTINEL", "MASTER", s.Name)
	return pairs(reply), err
}

func pairs(reply any) map[string]string {
	list, _ := reply.([]any)
	fields := map[string]string{}
	for i := 0; i+1 < len(list); i += 2 {
		fields[fmt.Sprint(list[i])] = fmt.Sprint(list[i+1])
	}
	return fields
}

// follow makes replica a replica of primary, with the commands that a sentinel
// uses, and waits until it is in sync.
func follow(primary, replica *Server) error {
	info, err := replica.fields("INFO", "replication")
	if err != nil {
		return err
	}
	if host, port := primary.hostPort(); info["master_port"] != port {
		err := errors.Join(
			replica.do("REPLICAOF", host, port).Err(),
			replica.do("CLIENT", "KILL", "TYPE", "normal").Err(),
			replica.do("CLIENT", "KILL", "TYPE", "pubsub").Err())
		if err != nil {
			return err
		}
	}
	return awaitSync(primary, replica)
}

// Close stops all the servers and removes their directories.
func (s *Sentinel) Close() error {
	if s.watcher == nil {
		return closeAll(s.Servers)
	}
	return errors.Join(s.watcher.Close(), closeAll(s.Servers))
}
