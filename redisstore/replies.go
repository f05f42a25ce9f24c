package redisstore

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
)

// This file tells Redis's errors apart.

// replied reports whether err is Redis's own reply, and begins with one of the words, if any are given.
func replied(err error, words ...string) bool {
	if err == nil {
		return false
	}
	if _, ok := errors.AsType[redis.Error](err); !ok {
		return false
	}
	for _, word := range words {
		if redis.HasErrorPrefix(err, word) {
			return true
		}
	}
	return len(words) == 0
}

// unavailable reports whether an error is the node's, and not one command's.
func unavailable(err error) bool {
	if replied(err) {
		return replied(err, "LOADING", "READONLY", "CLUSTERDOWN", "MASTERDOWN", "BUSY ", "NOAUTH", "WRONGPASS", "max number of clients")
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, redis.ErrClosed) || errors.Is(err, redis.ErrPoolTimeout)
}

// redirected reports whether err says that a slot has moved, or is moving.
func redirected(err error) bool {
	return replied(err, "MOVED", "ASK", "TRYAGAIN") || replied(err) && strings.Contains(err.Error(), "non local key")
}

// wentAstray reports whether the command should be tried on another of a cluster's nodes.
func wentAstray(err error) bool { return redirected(err) || errors.Is(err, errEraMoved) }

// refusal names what Redis was asked for, if err says that it lacks or forbids it.
func refusal(err error, what string) error {
	if !replied(err) || errors.Is(err, errRefused) || unavailable(err) {
		return err
	}
	for _, sign := range []string{
		"noperm", "notalone", "unknown", "unsupported", "not supported", "disabled", "can't run", "can't publish", "no permissions",
	} {
		if strings.Contains(strings.ToLower(err.Error()), sign) {
			return fmt.Errorf("%w: %s: %w", errRefused, what, err)
		}
	}
	return err
}
