package redisproc

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	commandTimeout = 10 * time.Second
	awaitTimeout   = time.Minute
	pollInterval   = 20 * time.Millisecond
)

// Do sends one command as the default user, with no password and no retry, and
// returns its RESP2 reply. A null reply is the error redis.Nil. A stopped or
// frozen server gives an error at once.
func (s *Server) Do(args ...any) (any, error) {
	cmd := s.do(args...)
	return cmd.Val(), cmd.Err()
}

func (s *Server) do(args ...any) *redis.Cmd {
	ctx := context.Background()
	cmd := redis.NewCmd(ctx, args...)
	client, err := s.connect()
	if err == nil {
		err = client.Process(ctx, cmd)
	}
	if err != nil && !errors.Is(err, redis.Nil) {
		cmd.SetErr(fmt.Errorf("%s: %v: %w", s.Addr, args[:min(len(args), 4)], err))
	}
	return cmd
}

func (s *Server) connect() (*redis.Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.proc == nil:
		return nil, errNotRunning
	case s.frozen:
		return nil, errors.New("redis-server is frozen")
	case s.client == nil:
		s.client = redis.NewClient(&redis.Options{
			Addr: s.Addr, TLSConfig: s.tls, Protocol: 2, DisableIdentity: true,
			MaxRetries: -1, ReadTimeout: commandTimeout,
		})
	}
	return s.client, nil
}

// fields returns the "name:value" lines of a reply such as INFO's.
func (s *Server) fields(args ...any) (map[string]string, error) {
	text, err := s.do(args...).Text()
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, err
}

// await polls until check passes. If it never does, the error gives the last reason.
func await(what string, check func() error) error {
	deadline := time.Now().Add(awaitTimeout)
	for {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %v for %s: %w", awaitTimeout, what, err)
		}
		time.Sleep(pollInterval)
	}
}

func serverAt(servers []*Server, addr string) (*Server, error) {
	for _, s := range servers {
		if s.Addr == addr {
			return s, nil
		}
	}
	return nil, fmt.Errorf("%s is not one of these servers", addr)
}

func closeAll(servers []*Server) error {
	var errs []error
	for _, s := range servers {
		errs = append(errs, s.Close())
	}
	return errors.Join(errs...)
}
