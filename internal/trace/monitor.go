package trace

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// allKeys stands for every argument of a command.
const allKeys = -1

// reads says how many arguments, from the first, are keys whose value a command reads.
var reads = map[string]int{
	"get": 1, "getex": 1, "getrange": 1, "mget": allKeys,
	"hget": 1, "hmget": 1, "hgetall": 1, "hgetex": 1, "hkeys": 1, "hvals": 1,
	"lindex": 1, "lrange": 1,
	"smembers": 1, "sismember": 1, "smismember": 1, "sdiff": allKeys, "sinter": allKeys, "sunion": allKeys,
	"zrange": 1, "zrangebyscore": 1, "zrangebylex": 1, "zrevrange": 1, "zrevrangebyscore": 1, "zrevrangebylex": 1,
	"zscore": 1, "zmscore": 1, "zrank": 1, "zrevrank": 1,
	"json.get": 1,
}

var (
	// monitorStart is not anchored, so that a capture with something before
	// each line is refused rather than read as keys.
	monitorStart = regexp.MustCompile(`\d+\.\d{6} \[\d+ \S+\] \\?"`)
	// larderField matches the fields that Larder's scripts check: a header or a lease.
	larderField = regexp.MustCompile(`^[hl]:[0-9a-f]{16}$`)
)

func looksLikeMonitor(head []line) bool {
	return len(head) == 1 && head[0].text == "OK" ||
		slices.ContainsFunc(head, func(l line) bool { return monitorStart.MatchString(l.text) })
}

// command is one line of MONITOR's output, such as
//
//	1700000000.123456 [0 127.0.0.1:50000] "GET" "user:1"
type command struct {
	second   int64
	database string
	scripted bool
	keys     []string // those that it reads
}

func readMonitor(in *lines, emit func(Request) bool) error {
	for in.next() {
		// The plus is there when the capture was made without redis-cli.
		text := strings.TrimPrefix(strings.TrimSpace(in.text), "+")
		if text == "OK" || strings.HasPrefix(text, "Warning: ") || strings.HasPrefix(text, "Error: ") {
			continue
		}
		c, ok := parseCommand(text)
		if !ok {
			// Stopping a capture can cut its last line short.
			if bad := in.line; text == "" || text[0] < '0' || text[0] > '9' || in.next() {
				return fmt.Errorf("line %d is not MONITOR output: %s", bad.number, quote(bad.text))
			}
			break
		}
		for _, key := range c.keys {
			if c.database != "0" {
				key = c.database + "\x00" + key
			}
			if !emit(Request{Key: key, Second: c.second}) {
				return nil
			}
		}
	}
	return in.err
}

func parseCommand(text string) (c command, ok bool) {
	stamp, rest, _ := strings.Cut(text, " [")
	origin, rest, _ := strings.Cut(rest, `] "`)
	whole, _, _ := strings.Cut(stamp, ".")
	second, err := strconv.ParseUint(whole, 10, 32)
	name, rest, ok := strings.Cut(rest, `"`)
	if err != nil || !ok {
		return c, false
	}
	database, client, _ := strings.Cut(origin, " ")
	c = command{second: int64(second), database: database, scripted: client == "lua"}

	count := reads[strings.ToLower(name)]
	for ; rest != "" && count != 0; count-- {
		var key string
		if key, rest, ok = cutArgument(rest); !ok {
			return c, false
		}
		c.keys = append(c.keys, key)
	}
	// After a miss Larder's scripts look at the key again, which would pass for hits.
	if c.scripted && len(c.keys) == 1 {
		if field, _, _ := cutArgument(rest); larderField.MatchString(field) || strings.HasSuffix(c.keys[0], "#era") {
			c.keys = nil
		}
	}
	return c, true
}

// cutArgument reads a space and a quoted string. Redis's escapes are a subset of Go's.
func cutArgument(text string) (argument, rest string, ok bool) {
	text, _ = strings.CutPrefix(text, " ")
	quoted, err := strconv.QuotedPrefix(text)
	if err != nil {
		return "", "", false
	}
	argument, err = strconv.Unquote(quoted)
	return argument, text[len(quoted):], err == nil
}
