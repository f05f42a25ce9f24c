package redisproc

import "fmt"

// Move is a slot on its way from one primary to another.
type Move struct {
	cluster  *Cluster
	slot     int
	from, to *Server
	toID     string
}

// BeginMove marks a slot as importing on to and as migrating on its owner, which
// from then on answers ASK for the keys that it lacks.
func (c *Cluster) BeginMove(slot int, to *Server) (*Move, error) {
	from, err := c.Owner(slot)
	if err != nil {
		return nil, err
	}
	if from == to {
		return nil, fmt.Errorf("%s has slot %d already", to.Addr, slot)
	}
	return c.beginMove(slot, from, to)
}

func (c *Cluster) beginMove(slot int, from, to *Server) (*Move, error) {
	fromID, err := from.nodeID()
	if err != nil {
		return nil, err
	}
	toID, err := to.nodeID()
	if err != nil {
		return nil, err
	}
	if err := to.do("CLUSTER", "SETSLOT", slot, "IMPORTING", fromID).Err(); err != nil {
		return nil, err
	}
	if err := from.do("CLUSTER", "SETSLOT", slot, "MIGRATING", toID).Err(); err != nil {
		return nil, err
	}
	return &Move{cluster: c, slot: slot, from: from, to: to, toID: toID}, nil
}

// Keys moves all the slot's keys, and leaves the move open.
func (m *Move) Keys() error {
	host, port := m.to.hostPort()
	for {
		keys, err := m.from.do("CLUSTER", "GETKEYSINSLOT", m.slot, 100).Slice()
		if err != nil || len(keys) == 0 {
			return err
		}
		migrate := []any{"MIGRATE", host, port, "", 0, commandTimeout.Milliseconds(), "REPLACE", "KEYS"}
		if err := m.from.do(append(migrate, keys...)...).Err(); err != nil {
			return err
		}
	}
}

// Finish moves the keys that are left, hands the slot over, and waits until the nodes agree.
func (m *Move) Finish() error {
	if err := m.handOver(); err != nil {
		return err
	}
	_, err := m.cluster.agreed()
	return err
}

func (m *Move) handOver() error {
	if err := m.Keys(); err != nil {
		return err
	}
	// The new owner comes first, so that the slot never has none. It tells the rest.
	if err := m.to.do("CLUSTER", "SETSLOT", m.slot, "NODE", m.toID).Err(); err != nil {
		return err
	}
	return m.from.do("CLUSTER", "SETSLOT", m.slot, "NODE", m.toID).Err()
}

// MoveSlots moves slots with their keys to a primary, and waits until the nodes
// agree. It passes over the slots that are there already.
func (c *Cluster) MoveSlots(to *Server, slots ...int) error {
	nodes, err := c.agreed()
	if err != nil {
		return err
	}
	for _, slot := range slots {
		from, err := nodes.owner(slot)
		if err != nil {
			return err
		}
		if from == to {
			continue
		}
		move, err := c.beginMove(slot, from, to)
		if err != nil {
			return err
		}
		if err := move.handOver(); err != nil {
			return err
		}
	}
	_, err = c.agreed()
	return err
}
