package demo

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"
)

// fleet is the instances behind the load balancer.
type fleet struct {
	start func(context.Context) (instance, error)
	slots []slot
}

type slot struct {
	mu      sync.Mutex // guards current, and additions to its requests
	current *member
}

type member struct {
	instance
	requests sync.WaitGroup
}

// deploy replaces every instance at once. Each successor takes traffic as soon
// as it is ready, and its predecessor finishes its requests before it closes.
func (f *fleet) deploy(ctx context.Context) error {
	var group errgroup.Group
	for i := range f.slots {
		group.Go(func() error {
			next, err := f.start(ctx)
			if err != nil {
				return err
			}
			return f.slots[i].replace(&member{instance: next})
		})
	}
	return group.Wait()
}

// serve runs request on the instance in slot i.
func (f *fleet) serve(i int, request func(instance)) {
	s := &f.slots[i]
	s.mu.Lock()
	m := s.current
	m.requests.Add(1)
	s.mu.Unlock()
	defer m.requests.Done()
	request(m.instance)
}

func (f *fleet) close() error {
	errs := make([]error, len(f.slots))
	var closing sync.WaitGroup
	for i := range f.slots {
		closing.Go(func() { errs[i] = f.slots[i].replace(nil) })
	}
	closing.Wait()
	return errors.Join(errs...)
}

func (s *slot) replace(next *member) error {
	s.mu.Lock()
	old := s.current
	s.current = next
	s.mu.Unlock()
	if old == nil {
		return nil
	}
	old.requests.Wait()
	return old.close()
}
