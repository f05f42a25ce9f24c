package redisstore

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

// field returns the name of the one field of key that begins with kind.
func (f *fleet) field(key, kind string) string {
	f.t.Helper()
	names := slices.DeleteFunc(f.redis.HKeys(f.t.Context(), key).Val(), func(s string) bool { return !strings.HasPrefix(s, kind) })
	equal(f.t, kind+" fields", len(names), 1)
	return names[0]
}

func TestStoredFormat(t *testing.T) {
	type key struct {
		Tenant string
		ID     int64
	}
	type product struct{ Name string }
	f := newFleet(t)
	s, _ := f.newStore()
	c := open(t, s, larder.Options[key, product]{Name: "product"})
	check(t, c.Set(t.Context(), key{"acme", 42}, product{"tea"}))

	const name = "larder:product:acme:42"
	fields := f.redis.HGetAll(t.Context(), name).Val()
	equal(t, "fields", len(fields), 2)
	equal(t, "value", fields[f.field(name, "v:")], "\x81\xa4Name\xa3tea")
	era := f.redis.HGet(t.Context(), "larder:product#era", "era").Val()
	checksum := crc32.Checksum([]byte("\x81\xa4Name\xa3tea"), crc32.MakeTable(crc32.Castagnoli))
	if h := fields[f.field(name, "h:")]; !regexp.MustCompile(fmt.Sprintf(`^\d{13} 1 %s raw %d \d{13} \d{13} 0 0$`, era, checksum)).MatchString(h) {
		t.Fatalf("header = %q", h)
	}
	for _, key := range []string{name, "larder:product#era"} {
		if ttl := f.redis.PTTL(t.Context(), key).Val(); ttl < 45*time.Minute || ttl > 70*time.Minute {
			t.Errorf("%s expires in %v", key, ttl)
		}
	}
}

func TestOldAndNewShapesRunSideBySide(t *testing.T) {
	type before struct{ Price int }
	type after struct{ Price float64 }
	f := newFleet(t)
	oldStore, _ := f.newStore()
	newStore, _ := f.newStore()
	price := 1
	oldBuild := open(t, oldStore, larder.Options[int, before]{Name: "p", Tiers: larder.RedisOnly,
		Load: func(context.Context, int) (before, error) { return before{price * 100}, nil }})
	newBuild := open(t, newStore, larder.Options[int, after]{Name: "p",
		Load: func(context.Context, int) (after, error) { return after{float64(price)}, nil }})
	read := func() string {
		return fmt.Sprint(fmt.Sprint(oldBuild.Get(t.Context(), 7)), fmt.Sprint(newBuild.Get(t.Context(), 7)))
	}

	equal(t, "prices", read(), "{100} <nil>{1} <nil>")
	price = 2
	equal(t, "cached prices", read(), "{100} <nil>{1} <nil>")
	check(t, oldBuild.Invalidate(t.Context(), 7))
	check(t, newStore.Sync(t.Context()))
	equal(t, "new prices", read(), "{200} <nil>{2} <nil>")
}

func TestBuildsThatOrderKeyFieldsDifferentlyShareNothing(t *testing.T) {
	type tenantFirst struct{ Tenant, User int }
	type userFirst struct{ User, Tenant int }
	f := newFleet(t)
	s1, _ := f.newStore()
	s2, _ := f.newStore()
	check(t, open(t, s1, larder.Options[tenantFirst, string]{Name: "u"}).Set(t.Context(), tenantFirst{1, 2}, "tenant 1's"))
	_, err := open(t, s2, larder.Options[userFirst, string]{Name: "u"}).Get(t.Context(), userFirst{1, 2})
	wantErr(t, err, larder.ErrNotFound)
}

func TestFillPrunesDeadSchemasAndKeepsLiveOnes(t *testing.T) {
	f := newFleet(t)
	f.write("k", "v")
	f.start(func(o *options) { o.Version = "live" }).wantGet("k", "v")
	check(t, f.redis.HSet(t.Context(), "larder:c:k", "h:dead", "1 1 e raw 0 1 1 0", "v:dead", "x", "l:dead", "1 s e 0").Err())
	f.start(func(o *options) { o.TTL = time.Minute }).wantGet("k", "v")

	equal(t, "fields", f.redis.HLen(t.Context(), "larder:c:k").Val(), 4)
	equal(t, "the longer life stands", f.redis.PTTL(t.Context(), "larder:c:k").Val() > time.Minute, true)
}

func TestGarbageIsACountedMissAndIsRepaired(t *testing.T) {
	const key = "larder:c:k"
	set := func(kind string, change func(string) string) func(*fleet) error {
		return func(f *fleet) error {
			field := f.field(key, kind)
			return f.redis.HSet(f.t.Context(), key, field, change(f.redis.HGet(f.t.Context(), key, field).Val())).Err()
		}
	}
	for name, spoil := range map[string]func(*fleet) error{
		"another type":    func(f *fleet) error { return f.redis.Set(f.t.Context(), key, "junk", 0).Err() },
		"header":          set("h:", func(string) string { return "junk" }),
		"unknown version": set("h:", func(h string) string { return strings.Replace(h, " 1 ", " 99 ", 1) }),
		"changed value":   set("v:", func(v string) string { return strings.Replace(v, "good", "evil", 1) }),
		"missing value":   func(f *fleet) error { return f.redis.HDel(f.t.Context(), key, f.field(key, "v:")).Err() },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.write("k", "good")
			f.start().wantGet("k", "good")
			check(t, spoil(f))

			a := f.start()
			a.wantGet("k", "good")
			equal(t, "corrupt entries", a.Stats().CorruptEntries, 1)
			f.start().wantGet("k", "good")
			f.wantLoads(2)
		})
	}
}

func TestLostOrSpoiltEraRecordCostsMissesOnly(t *testing.T) {
	f := newFleet(t)
	f.write("k", "v")
	f.start().wantGet("k", "v")
	check(t, f.redis.Set(t.Context(), "larder:c#era", "junk", 0).Err())
	f.start().wantGet("k", "v")
	f.start().wantGet("k", "v")
	f.wantLoads(2)
}

func TestUnknownMessageInvalidatesCautiously(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	f.write("k", "v")
	for _, payload := range []string{"junk", "2 drop x c other", "1 newverb x c body"} {
		a.wantGet("k", "v")
		check(t, f.redis.Publish(t.Context(), a.store.channel, payload).Err())
		a.sync()
		equal(t, "copies after "+payload, a.Stats().Entries, 0)
	}
}

func TestAwkwardKeysStayApartAndAreInvalidated(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	keys := []string{"", " ", "a b", "a", "b", "a:b", "a%3Ab", "{a}", "#era", "\x00\xff\n", "é", strings.Repeat(":", 4096)}
	for _, key := range keys {
		f.write(key, "old "+key)
		a.wantGet(key, "old "+key)
		b.wantGet(key, "old "+key)
	}
	for i, key := range keys {
		f.write(key, "new")
		a.invalidate(key)
		b.sync()
		equal(t, "copies", b.Stats().Entries, len(keys)-1)
		b.wantGet(key, "new")
		f.wantLoads(len(keys) + i + 1)
	}
}

func TestPrefixesAndDatabasesDoNotHearEachOther(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	f.write("k", "v")
	a.wantGet("k", "v")

	for _, other := range []struct {
		db     int
		prefix string
	}{{1, ""}, {0, "other"}} {
		client := redis.NewClient(&redis.Options{Addr: f.server.Addr, DB: other.db})
		defer client.Close()
		opts := f.storeOptions
		opts.Prefix = other.prefix
		s, err := New(client, opts)
		check(t, err)
		check(t, open(t, s, options{Name: "c"}).Set(t.Context(), "k", "theirs"))
		check(t, s.Close())
	}
	a.sync()
	equal(t, "copies", a.Stats().Entries, 1)
	f.start().wantGet("k", "v")
}

func TestLargeValueIsCompressed(t *testing.T) {
	f := newFleet(t)
	large := strings.Repeat("a line of a page ", 400_000) // Over the limit until it is compressed.
	f.write("k", large)
	f.start().wantGet("k", large)
	f.start().wantGet("k", large)
	f.wantLoads(1)
	stored := f.redis.HGet(t.Context(), "larder:c:k", f.field("larder:c:k", "v:")).Val()
	equal(t, "stored in under a tenth of its size", len(stored) < len(large)/10, true)
}

func TestOversizeValueReachesCallersButNotRedis(t *testing.T) {
	f := newFleet(t)
	var log bytes.Buffer
	a := f.start(func(o *options) { o.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
	noise := make([]byte, 4<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	f.write("k", string(noise))

	a.wantGet("k", string(noise))
	a.wantGet("k", string(noise))
	f.wantLoads(1)
	equal(t, "keys in Redis", f.redis.Exists(t.Context(), "larder:c:k").Val(), 0)
	equal(t, "oversize values", a.Stats().OversizeValues, 1)
	equal(t, "logged", strings.Contains(log.String(), "MaxValueBytes is 4194304"), true)
}

func TestDecompressionIsCapped(t *testing.T) {
	const limit = 1 << 10
	for size, ok := range map[int]bool{format.MaxExpansion*limit - 1: true, format.MaxExpansion * limit: false} {
		data := s2.EncodeSnappy(nil, make([]byte, size))
		h := format.Header{Form: format.FormSnappy, Checksum: int64(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))}
		_, err := format.Unpack(h, string(data), limit, func(int64) clock.Time { return 0 })
		equal(t, fmt.Sprint("opens at ", size), err == nil, ok)
	}
}

// Only durations pass between the two clocks, so the distance between them cannot matter.
func TestDeadlinesDoNotDependOnTheOffsetBetweenClocks(t *testing.T) {
	now := clock.Now()
	for _, offset := range []time.Duration{-15 * time.Minute, 0, 15 * time.Minute} {
		at := moment{Moment: format.Moment{Millis: time.Now().Add(offset).UnixMilli()}, sent: now, received: now}
		var ticket store.Ticket
		at.stamp(&ticket)
		h, _, err := format.Pack(store.Entry{Expires: now.Add(time.Minute)}, ticket.Memo, 1)
		check(t, err)
		if life := at.local(h.Expires).Sub(now); life > time.Minute || life < time.Minute-5*time.Millisecond {
			t.Errorf("offset %v: a minute became %v", offset, life)
		}
	}
}
