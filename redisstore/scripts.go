package redisstore

import (
	"context"
	"embed"
	"strings"

	"github.com/redis/go-redis/v9"
)

//go:embed lua/*.lua
var luaFiles embed.FS

type script struct {
	source string
	sha    any // boxed once, since every call passes it
}

var (
	claimScript      = newScript("lease", "claim")
	watchScript      = newScript("lease", "watch")
	renewScript      = newScript("lease", "renew")
	fillScript       = newScript("lease", "fill")
	releaseScript    = newScript("lease", "release")
	replaceScript    = newScript("lease", "replace")
	invalidateScript = newScript("invalidate")
	eraScript        = newScript("history", "era")
	roleScript       = newScript("history", "role")
	untagScript      = newScript("tag", "untag")
	vouchScript      = newScript("tag", "vouch")
	shareScript      = newScript("share")
	heartbeatScript  = newScript("history", "heartbeat")

	allScripts = []*script{
		claimScript, watchScript, renewScript, fillScript, releaseScript,
		replaceScript, invalidateScript, eraScript, roleScript, heartbeatScript, shareScript, untagScript, vouchScript,
	}
)

func newScript(names ...string) *script {
	var source strings.Builder
	for _, name := range append([]string{"common"}, names...) {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		source.Write(text)
	}
	return &script{source.String(), redis.NewScript(source.String()).Hash()}
}

// call builds a run of the script on the first numKeys arguments.
func (s *script) call(numKeys int, args ...any) *redis.Cmd {
	all := append(make([]any, 0, 3+len(args)), "evalsha", s.sha, numKeys)
	return redis.NewCmd(context.Background(), append(all, args...)...)
}

// includeSource turns a run of a script that the server lacks into an EVAL, which proxies pass on, unlike SCRIPT LOAD.
func includeSource(cmd redis.Cmder) bool {
	for _, s := range allScripts {
		if args := cmd.Args(); len(args) > 1 && args[1] == s.sha {
			args[0], args[1] = "eval", s.source
			return true
		}
	}
	return false
}
