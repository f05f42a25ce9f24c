package redisstore

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"
)

// Starting a script costs Redis as much as one key's work in it. So all of a batch's claims
// for one cache are one run, whoever they come from, and so are its fills.

// argsPerKey is how many arguments each key has in a joint run.
const argsPerKey = 4

// jointScript is a script that serves many keys, with the arguments that come before theirs. It returns a reply for each.
type jointScript struct {
	*script
	shared []any
}

// joint is one run of it.
type joint struct {
	script     *jointScript
	keys, args []any
	cmd        *redis.Cmd
}

// share is one key's part in a run.
type share struct {
	script *jointScript
	key    any
	args   [argsPerKey]any

	run   *joint
	index int
}

func (s *share) join(run *joint) {
	s.run, s.index = run, len(run.keys)
	run.keys, run.args = append(run.keys, s.key), append(run.args, s.args[:]...)
}

func (s *share) result() (any, error) {
	replies, err := s.run.cmd.Slice()
	if err != nil {
		return nil, err
	} else if len(replies) != len(s.run.keys) {
		return nil, errors.New("unexpected reply from Redis")
	}
	return replies[s.index], nil
}

// command ends the joining.
func (j *joint) command() *redis.Cmd {
	j.cmd = redis.NewCmd(context.Background(), slices.Concat([]any{"evalsha", j.script.sha, len(j.keys)}, j.keys, j.script.shared, j.args)...)
	return j.cmd
}

func (p *batch) jointOf(script *jointScript) *joint {
	for _, j := range p.joints {
		if j.script == script {
			return j
		}
	}
	j := &joint{script: script}
	p.joints = append(p.joints, j)
	return j
}
