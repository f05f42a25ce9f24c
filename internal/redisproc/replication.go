package redisproc

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// replicationArgs make a replica sync at once. The ping moves its offset from
// zero, without which a cluster does not name it to clients.
var replicationArgs = []string{"--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1"}

// CutReplication keeps the primary's writes from reaching the replica, from its
// return until undo. What was written before the call has reached it. Both
// servers go on answering, and the replica can be promoted: in a cluster at any
// time, and by a sentinel during the first ten seconds.
//
// The replica is given a login that the primary refuses, so it follows no other
// primary either until undo or a restart.
func CutReplication(primary, replica *Server) (undo func() error, err error) {
	if !primary.live() || !replica.live() {
		return nil, errors.New("cut replication: a server is stopped or frozen")
	}
	login := func(name string) error {
		return errors.Join(
			replica.do("CONFIG", "SET", "masteruser", name).Err(),
			replica.do("CONFIG", "SET", "masterauth", name).Err())
	}
	undo = func() error {
		if !replica.Running() {
			return nil
		}
		return login("")
	}
	if err := awaitSync(primary, replica); err != nil {
		return nil, err
	}
	if err := login("cut-off"); err != nil {
		return nil, errors.Join(err, undo())
	}
	killed, err := replica.do("CLIENT", "KILL", "TYPE", "master").Int()
	if err == nil && killed == 0 {
		// A new link may already be past its login.
		err = errors.New("cut replication: the link broke by itself")
	}
	if err != nil {
		return nil, errors.Join(err, undo())
	}
	return undo, nil
}

func awaitSync(primary, replica *Server) error {
	return await("the replica to catch up", syncCheck(primary, replica))
}

// syncCheck returns a check that passes once the replica follows the primary and
// has all that was written before the first try. Later writes cannot starve it.
func syncCheck(primary, replica *Server) func() error {
	var history string
	var target int64
	return func() error {
		ahead, err := primary.fields("INFO", "replication")
		if err != nil {
			return err
		}
		if ahead["master_replid"] != history {
			history = ahead["master_replid"]
			target, _ = strconv.ParseInt(ahead["master_repl_offset"], 10, 64)
		}
		behind, err := replica.fields("INFO", "replication")
		if err != nil {
			return err
		}
		if behind["master_link_status"] != "up" || behind["master_replid"] != history || !streamsTo(ahead, replica) {
			return fmt.Errorf("%s has no link to %s", replica.Addr, primary.Addr)
		}
		if offset, _ := strconv.ParseInt(behind["slave_repl_offset"], 10, 64); offset < target {
			return fmt.Errorf("%s is %d bytes behind %s", replica.Addr, target-offset, primary.Addr)
		}
		return nil
	}
}

// streamsTo reports whether a primary's INFO lists the replica as online.
func streamsTo(info map[string]string, replica *Server) bool {
	_, port := replica.hostPort()
	for _, value := range info {
		if strings.Contains(value, ",port="+port+",state=online") {
			return true
		}
	}
	return false
}
