//go:build unix

package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/larder/larder/internal/redisproc"
)

// serverFault breaks a primary, and mends it before it returns.
type serverFault struct {
	name string
	do   func(l *lane, primary *redisproc.Server) error
}

// errNotHere means that a fault cannot be done to this primary.
var errNotHere = errors.New("not here")

// serverFaults returns the faults of a topology. The quick ones take no longer than a hold.
func serverFaults(topology Topology, quick bool) []serverFault {
	faults := []serverFault{
		{"FLUSHALL", command("FLUSHALL")},
		{"SCRIPT FLUSH", command("SCRIPT", "FLUSH")},
		{"drop subscribers", command("CLIENT", "KILL", "TYPE", "pubsub")},
		{"freeze server", (*lane).freezeServer},
		{"out of memory", func(l *lane, s *redisproc.Server) error { return l.limitMemory(s, "noeviction", 1) }},
		{"eviction", (*lane).evict},
		{"refuse writes", func(l *lane, s *redisproc.Server) error { return l.configure(s, "min-replicas-to-write", 9) }},
	}
	if quick {
		return faults
	}
	faults = append(faults, serverFault{"restart from an old snapshot", (*lane).restart})
	if topology != Standalone {
		faults = append(faults, serverFault{"failover that loses writes", (*lane).loseWrites})
	}
	if topology == Cluster {
		faults = append(faults,
			serverFault{"graceful failover", (*lane).handOver},
			serverFault{"reshard", (*lane).reshard},
			serverFault{"reshard with pauses", (*lane).reshardSlowly},
			serverFault{"reshard to a new node", (*lane).grow})
	}
	return faults
}

func do(s *redisproc.Server, args ...any) error {
	_, err := s.Do(args...)
	return err
}

func command(args ...any) func(*lane, *redisproc.Server) error {
	return func(_ *lane, s *redisproc.Server) error { return do(s, args...) }
}

func (l *lane) freezeServer(s *redisproc.Server) error {
	if err := s.Freeze(); err != nil {
		return err
	}
	l.hold()
	return s.Thaw()
}

// configure changes a setting whose default is 0, for a while.
func (l *lane) configure(s *redisproc.Server, name string, value int) error {
	if err := do(s, "CONFIG", "SET", name, value); err != nil {
		return err
	}
	l.hold()
	return do(s, "CONFIG", "SET", name, 0)
}

func (l *lane) limitMemory(s *redisproc.Server, policy string, bytes int) error {
	if err := do(s, "CONFIG", "SET", "maxmemory-policy", policy); err != nil {
		return err
	}
	return l.configure(s, "maxmemory", bytes)
}

var usedMemory = regexp.MustCompile(`used_memory:(\d+)`)

func (l *lane) evict(s *redisproc.Server) error {
	info, err := s.Do("INFO", "memory")
	match := usedMemory.FindStringSubmatch(fmt.Sprint(info))
	if match == nil {
		return cmp.Or(err, errors.New("INFO has no used_memory"))
	}
	used, _ := strconv.Atoi(match[1]) // It is digits.
	return l.limitMemory(s, "allkeys-random", used*(75+l.IntN(20))/100)
}

func (l *lane) restart(s *redisproc.Server) error {
	if err := do(s, "SAVE"); err != nil {
		return err
	}
	l.hold()
	s.Stop()
	l.log.Notef("killed %s", s.Addr)
	l.hold()
	return s.Start()
}

func (l *lane) loseWrites(primary *redisproc.Server) error {
	replica, err := l.redis.replicaOf(primary)
	if err != nil {
		return errNotHere
	}
	undo, err := redisproc.CutReplication(primary, replica)
	if err != nil {
		return err
	}
	l.hold()
	primary.Stop()
	l.log.Notef("killed %s", primary.Addr)
	if err := errors.Join(l.redis.promote(replica), undo()); err != nil {
		return err
	}
	l.log.Notef("promoted %s", replica.Addr)
	l.hold()
	return primary.Start()
}

func (l *lane) handOver(primary *redisproc.Server) error {
	replica, err := l.redis.replicaOf(primary)
	if err != nil {
		return errNotHere
	}
	return l.redis.promote(replica)
}

// busySlots returns some slots that hold a primary's entries, and some that hold its caches' own records.
func (l *lane) busySlots(s *redisproc.Server, each int) (slots []int, err error) {
	for _, pattern := range []string{"*", "*#*"} {
		reply, err := s.Do("KEYS", pattern)
		if err != nil {
			return nil, err
		}
		keys, _ := reply.([]any)
		for range min(each, len(keys)) {
			slot, err := l.redis.cluster.Slot(fmt.Sprint(pick(l, keys)))
			if err != nil {
				return nil, err
			}
			slots = append(slots, slot)
		}
	}
	if len(slots) == 0 {
		return nil, errNotHere
	}
	slices.Sort(slots)
	return slices.Compact(slots), nil
}

// planMove picks slots of a primary, and another primary to take them.
func (l *lane) planMove(from *redisproc.Server, each int) (slots []int, to *redisproc.Server, err error) {
	primaries, err := l.redis.primaries()
	if err != nil {
		return nil, nil, err
	}
	to = pick(l, slices.DeleteFunc(primaries, func(s *redisproc.Server) bool { return s == from }))
	slots, err = l.busySlots(from, each)
	l.log.Notef("moving slots %v to %s", slots, to.Addr)
	return slots, to, err
}

func (l *lane) reshard(from *redisproc.Server) error {
	slots, to, err := l.planMove(from, 30)
	if err != nil {
		return err
	}
	return l.redis.cluster.MoveSlots(to, slots...)
}

func (l *lane) reshardSlowly(from *redisproc.Server) error {
	slots, to, err := l.planMove(from, 3)
	if err != nil {
		return err
	}
	moves := make([]*redisproc.Move, len(slots))
	for i, slot := range slots {
		if moves[i], err = l.redis.cluster.BeginMove(slot, to); err != nil {
			return err
		}
	}
	for _, step := range []func(*redisproc.Move) error{(*redisproc.Move).Keys, (*redisproc.Move).Finish} {
		l.hold()
		for _, move := range moves {
			if err := step(move); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lane) grow(from *redisproc.Server) error {
	const maxServers = 7
	if len(l.redis.cluster.Servers) >= maxServers {
		return errNotHere
	}
	slots, err := l.busySlots(from, 30)
	if err != nil {
		return err
	}
	to, err := l.redis.cluster.AddPrimary()
	if err != nil {
		return err
	}
	l.log.Notef("moving slots %v to %s", slots, to.Addr)
	return l.redis.cluster.MoveSlots(to, slots...)
}
