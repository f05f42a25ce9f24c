//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/larder/larder/internal/clock"
)

// lane does faults one after another. One lane breaks servers while another breaks workers, so their faults overlap.
type lane struct {
	*run
	*rand.Rand
	deck []int
	done map[string]int
}

func (r *run) newLane(number uint64) *lane {
	return &lane{run: r, Rand: rand.New(rand.NewPCG(r.Seed, number)), done: map[string]int{}}
}

func pick[T any](l *lane, from []T) T { return from[l.IntN(len(from))] }

// deal draws from a shuffled deck, so that even a short run has every kind of fault.
func deal[T any](l *lane, from []T) T {
	if len(l.deck) == 0 {
		l.deck = l.Perm(len(from))
	}
	next := from[l.deck[0]]
	l.deck = l.deck[1:]
	return next
}

// hold lets a fault last, sometimes for less than MaxLag and sometimes for more.
func (l *lane) hold() { l.wait(2 * l.MaxLag) }

func (l *lane) wait(most time.Duration) { clock.Sleep(l.ctx, time.Duration(l.Int64N(int64(most)))) }

func (l *lane) inject(name, target string, do func() error) error {
	l.log.Notef("%s: %s", target, name)
	err := do()
	l.log.Notef("%s: end of %s", target, name)
	if err != nil {
		return fmt.Errorf("%s: %s: %w", target, name, err)
	}
	l.done[name]++
	return nil
}

// breakServers does server faults for about this long.
func (l *lane) breakServers(length time.Duration) error {
	for end := time.Now().Add(length); time.Now().Before(end) && l.ctx.Err() == nil; {
		l.wait(4 * l.MaxLag)
		primaries, err := l.redis.primaries()
		if err != nil {
			return err
		}
		fault := deal(l, serverFaults(l.Topology, l.Worker == nil))
		for _, i := range l.Perm(len(primaries)) {
			if err = l.inject(fault.name, primaries[i].Addr, func() error { return fault.do(l, primaries[i]) }); !errors.Is(err, errNotHere) {
				break
			}
		}
		if err != nil && !errors.Is(err, errNotHere) {
			return err
		}
		if err := l.redis.settle(); err != nil {
			return err
		}
	}
	return nil
}

const (
	freeze = "freeze worker"
	kill   = "kill worker"
)

// breakWorkers does worker faults until stop ends. A network fault is on the way to all servers, or to one of addrs.
func (l *lane) breakWorkers(stop context.Context, addrs []string) (err error) {
	faults := []string{delay, blackHole, dropReplies, deafen, cut, refuse}
	if l.Worker != nil {
		faults = append(faults, freeze, kill)
	}
	for ; stop.Err() == nil && err == nil; l.wait(2 * l.MaxLag) {
		switch m, kind := pick(l, l.members), deal(l, faults); kind {
		case kill:
			err = l.replaceWorker()
		case freeze:
			err = l.inject(kind, fmt.Sprint("p", m.ID), func() error {
				err := m.cmd.Process.Signal(syscall.SIGSTOP)
				l.hold()
				return errors.Join(err, m.cmd.Process.Signal(syscall.SIGCONT))
			})
		default:
			b := Break{kind, pick(l, []string{"", pick(l, addrs)}), time.Duration(l.Int64N(int64(l.MaxLag)))}
			err = l.breakNetwork(m, b, func() error { return nil })
		}
	}
	return err
}

// breakNetwork calls beforeHealing while the fault still holds.
func (l *lane) breakNetwork(m *member, b Break, beforeHealing func() error) error {
	return l.inject(b.Kind, fmt.Sprintf("p%d to %q", m.ID, b.Addr), func() error {
		err := m.call(l.ctx, "Break", b, nil)
		if b.Kind != cut {
			l.hold()
		}
		return errors.Join(err, beforeHealing(), m.call(l.ctx, "Break", Break{Kind: heal}, nil))
	})
}

// replaceWorker kills the last worker. The others live for the whole run, so that a leak would show.
func (l *lane) replaceWorker() error {
	last := len(l.members) - 1
	return l.inject(kill, fmt.Sprint("p", l.members[last].ID), func() error {
		l.members[last].kill()
		m, err := l.spawn()
		if err != nil {
			return err
		}
		l.members[last] = m
		return m.call(l.ctx, "Start", None(false), nil)
	})
}
