// Package larder is a read-through cache for services that run as many processes in front of one database.
//
// [Cache.Get] answers from a copy in process memory, else from Redis, else from your loader.
// After a write has committed, [Cache.Invalidate] removes the key everywhere,
// and [Cache.InvalidateTags] a whole group of keys.
//
//	store, err := redisstore.New(rdb, redisstore.Options{})
//	products, err := larder.New(larder.Options[int64, Product]{
//		Name:  "product",
//		Store: store, // leave out for a cache in this process only
//		TTL:   5 * time.Minute,
//		Load:  db.Product,
//	})
//	p, err := products.Get(ctx, 42)
//	err = products.Invalidate(ctx, 42)
//
// # The model
//
// Callers in one process who miss the same key share a flight. The flight reads Redis, and on a miss
// asks for the key's lease. One process in the fleet wins it, loads from the source, and fills Redis;
// the others wait to be woken. An invalidation deletes the lease along with the value, so a load that
// raced with the write cannot put the old value back.
//
// Each process hears invalidations on its link, a subscription that it tests with a heartbeat.
// Copies are trusted only while heartbeats return, so a lost message costs at most MaxLag.
//
// When Redis fails, reads go to the source, MaxLoads at a time, and invalidations are retried until they land.
//
// Each caller gets its own deep copy of a value, and a value read from Redis equals the one that was loaded.
// docs/guarantees.md states these promises exactly, with their limits.
package larder
