package main

var mutants = []mutant{
	{"TestRule1Fill", "redisstore/lua/fill.lua", "local lease = standing(stamp)", "local lease = {}"},
	{"TestRule2", "write.go", `	if err = nil; len(texts) > 0 {`, `	for _, key := range keys {
		c.drop(key)
	}
	if keys, err = nil, nil; len(texts) > 0 {`},
	{"TestRule3InvalidationDetachesTheFlight/own", "internal/flight/table.go", "		f.invalidate()\n	}\n	change()", "	}\n	change()"},
	{"TestRule3InvalidationDetachesTheFlight/heard", "listener.go", "l.c.drop(key)", "l.c.copies.Delete(key)"},
	{"TestRule3Delayed", "internal/flight/table.go", "	if !f.detached {\n		keep()", "	if true {\n		keep()"},
	{"TestRule4", "listener.go", "	c.copies.Clear()\n", ""},
	{"TestRule5", "listener.go", "	c.flights.InvalidateAll()\n", ""},
	{"TestRule6RedisIsBypassed", "redisstore/shelf.go", "if s.store.ledger.owes(s.spec.Name, t.Key) {", "if false {"},
	{"TestRule6LateReply", "redisstore/ledger.go", "if a[p.target].last <= p.number {", "if true {"},
	{"TestRule7Copy", "listener.go", "	l.c.copies.SetHorizon(sent.Add(share(maxLag, minLagShare)))\n", ""},
	{"TestRule7Copy", "copies.go", "if now >= cp.trustedUntil {", "if false {"},
	{"TestRule7Flight", "copies.go", "	return oldest\n", "	return 0\n"},
	{"TestRule8Stalled/claim", "redisstore/lua/lease.lua", "stamp = token .. micros", "stamp = token"},
	{"TestRule8Stalled/renewal", "redisstore/lua/renew.lua", "standing(ARGV[2]),", "{stamp = ARGV[2], era = 'set', watched = '0'},"},
	{"TestRule9Resent", "redisstore/lua/fill.lua", "local lease = standing(stamp)", "local lease = {}"},
	{"TestRule9Failed", "redisstore/ledger.go", "return l.owe(inv, err)", "return larder.ErrPending"},
	{"TestRule10Loader", "nested.go", "if parent == nil || c.shelf == nil {", "if true {"},
	{"TestRule10Child", "nested.go", "	lend(request, loads...)\n", "	_ = loads\n"},
	{"TestRule10Parent", "nested.go", "		lend(request, s)\n", ""},
	{"TestRule14WaitersShare", "shared.go", `case e.Outcome.Kind != "":`, "case false:"},
	{"TestRule14WaitersFor", "shared.go", `case e.Outcome.Kind != "":`, "case false:"},
	{"TestRule14Loads", "internal/flight/table.go", "running >= MaxPerKey", "running < 0"},

	{"TestStaleEntryInRedis", "caller.go", " || l.flight.Detached()", ""},
	{"TestRefreshThatFindsTheKeyGoneRemovesItFromRedis", "redisstore/lua/release.lua", "outdates == '1'", "false"},
	{"TestLifetimeBounds", "life.go", "min(ttl+window, limit)", "ttl + window"},
	{"TestFailedRefresh", "refresh.go", "r.began < b.Item.until", "false"},
	{"TestInvalidatedKeyJoins", "filter.go", "		put(f.late)\n", ""},
	{"TestFilterIsNotTrustedAfterAGap", "filter.go", "err == nil && f.building", "err == nil"},
}
