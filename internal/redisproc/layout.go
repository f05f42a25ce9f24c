package redisproc

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

var errNoNode = errors.New("every node of the cluster is stopped or frozen")

// node is one line of CLUSTER NODES, less what differs between observers.
type node struct {
	server  *Server
	id      string
	follows string // a replica's primary
	epoch   string // a primary's
	slots   string // such as "0-99 200"
	suspect bool   // it works, but the observer doubts that
}

// layout lists the nodes that work, have slots or are followed by one that works,
// in the order of Servers.
type layout []node

func (s *Server) nodeID() (string, error) { return s.do("CLUSTER", "MYID").Text() }

// agreed waits until the working nodes agree on a layout.
func (c *Cluster) agreed() (nodes layout, err error) {
	if len(c.live()) == 0 {
		return nil, errNoNode
	}
	err = await("the nodes to agree", func() (err error) {
		nodes, err = c.view()
		return err
	})
	return nodes, err
}

// view returns the layout if the working nodes agree on it now.
func (c *Cluster) view() (layout, error) {
	live := c.live()
	if len(live) == 0 {
		return nil, errNoNode
	}
	var first layout
	for i, s := range live {
		nodes, err := c.seenBy(s)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			first = nodes
		}
		if !slices.Equal(first, nodes) {
			return nil, fmt.Errorf("%s sees %v, but %s sees %v", live[0].Addr, first, s.Addr, nodes)
		}
	}
	return first, nil
}

func (c *Cluster) seenBy(observer *Server) (layout, error) {
	text, err := observer.do("CLUSTER", "NODES").Text()
	if err != nil {
		return nil, err
	}
	seen, followed := map[*Server]node{}, map[string]bool{}
	for line := range strings.Lines(text) {
		// id, address, flags, primary, ping, pong, epoch, link, slots...
		f := strings.Fields(line)
		if len(f) < 8 || strings.Contains(f[2], "handshake") {
			continue
		}
		n := node{server: observer, id: f[0]}
		if !strings.Contains(f[2], "myself") { // a node may not know its own address
			addr, _, _ := strings.Cut(f[1], "@")
			if n.server, err = serverAt(c.Servers, addr); err != nil {
				return nil, err
			}
		}
		live := n.server.live()
		n.suspect = live && strings.Contains(","+f[2], ",fail")
		if strings.Contains(f[2], "slave") {
			n.follows = f[3]
			followed[n.follows] = followed[n.follows] || live
		} else if owned := slices.DeleteFunc(f[8:], isMoving); len(owned) > 0 {
			n.epoch, n.slots = f[6], strings.Join(owned, " ")
		}
		seen[n.server] = n
	}
	var nodes layout
	for _, s := range c.Servers {
		n, known := seen[s]
		if s.live() && !known {
			return nil, fmt.Errorf("%s has not met %s", observer.Addr, s.Addr)
		}
		if s.live() || n.slots != "" || followed[n.id] {
			nodes = append(nodes, n)
		}
	}
	return nodes, nil
}

func isMoving(slots string) bool { return strings.HasPrefix(slots, "[") }

func (l layout) owner(slot int) (*Server, error) {
	for _, n := range l {
		for span := range strings.FieldsSeq(n.slots) {
			ends := strings.Split(span, "-")
			first, _ := strconv.Atoi(ends[0])
			last, _ := strconv.Atoi(ends[len(ends)-1])
			if first <= slot && slot <= last {
				return n.server, nil
			}
		}
	}
	return nil, fmt.Errorf("no node has slot %d", slot)
}

// primaryOf returns the node that s follows, or nil.
func (l layout) primaryOf(s *Server) *Server {
	for _, replica := range l {
		for _, primary := range l {
			if replica.server == s && replica.follows == primary.id {
				return primary.server
			}
		}
	}
	return nil
}

// serving checks that s takes commands, trusts every working node, and names the
// replicas to its clients.
func serving(s *Server, nodes layout) error {
	info, err := s.fields("CLUSTER", "INFO")
	if err != nil {
		return err
	}
	if state := info["cluster_state"]; state != "ok" {
		return fmt.Errorf("%s has the cluster state %q", s.Addr, state)
	}
	reply, err := s.Do("CLUSTER", "SLOTS")
	if err != nil {
		return err
	}
	named := fmt.Sprint(reply)
	for _, n := range nodes {
		primary := nodes.primaryOf(n.server)
		awaited := primary != nil && primary.live() && strings.Contains(named, n.follows)
		if n.suspect || awaited && !strings.Contains(named, n.id) {
			return fmt.Errorf("%s does not yet count on %s", s.Addr, n.server.Addr)
		}
	}
	return nil
}
