package redisstore

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"
)

// Starting a script costs Redis as much as one key's work in it. So all of a batch's claims
// for one cache are one run, whoever they come from, and so are its fills, and the checks of its eras.

// argsPerKey is how many arguments each key has in a claim or a fill.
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
	bytes      int
	cmd        *redis.Cmd
}

// share is what one key asks of a run.
type share struct {
	script *jointScript
	key    any
	args   [argsPerKey]any
	place
}

// place is where a key's reply will be.
type place struct {
	run   *joint
	index int
}

func (p *place) join(run *joint, key any, args ...any) {
	p.run, p.index = run, len(run.keys)
	run.keys, run.args = append(run.keys, key), append(run.args, args...)
}

func (p *place) result() (any, error) {
	replies, err := p.run.cmd.Slice()
	switch {
	case err != nil:
		return nil, err
	case len(replies) <= p.index:
		return nil, errors.New("unexpected reply from Redis")
	}
	err, _ = replies[p.index].(error)
	return replies[p.index], err
}

// command builds the run's command. No key may join after that.
func (j *joint) command() *redis.Cmd {
	args := slices.Concat([]any{"evalsha", j.script.sha, len(j.keys)}, j.keys, j.script.shared, j.args)
	j.cmd = redis.NewCmd(context.Background(), args...)
	return j.cmd
}

// jointOf returns a run with room for so many bytes. Redis serves nobody else during a run, so each is kept short.
func (p *batch) jointOf(script *jointScript, bytes int) *joint {
	i := slices.IndexFunc(p.joints, func(j *joint) bool { return j.script == script && j.bytes+bytes <= maxBatchBytes })
	if i < 0 {
		i, p.joints = len(p.joints), append(p.joints, &joint{script: script})
	}
	p.joints[i].bytes += bytes
	return p.joints[i]
}
