package redisstore

import (
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
)

type logBook struct {
	mu   sync.Mutex // guards text
	text strings.Builder
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBook) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), text)
}

func TestRepeatedOutagesAreLoggedOnceAndWithoutSecrets(t *testing.T) {
	f, book := newFleet(t), new(logBook)
	log := slog.New(slog.NewTextHandler(book, nil))
	f.storeOptions.Logger = log
	check(t, f.redis.Do(t.Context(), "acl", "setuser", "service", "on", ">secret-password", "~*", "&*", "+@all").Err())
	p := f.startOn(f.dial(func(o *redis.Options) { o.Username, o.Password = "service", "secret-password" }), func(o *options) { o.Logger = log })
	f.write("secret-key", "secret-value")

	const outages = 20
	for range outages {
		p.fail(reads)
		p.invalidate("secret-key")
		p.wantGet("secret-key", "secret-value")
		p.fail(runs(invalidateScript))
		wantErr(t, p.Invalidate(t.Context(), "secret-key"), larder.ErrPending)
		p.fail(nil)
		p.awaitDebtsPaid()
	}
	p.cutLink()
	eventually(t, "the link to come back", func() bool { return book.count("link to Redis is up") > 0 })

	for _, message := range []string{"going on without it", "all owed invalidations are delivered", "link to Redis is down"} {
		if n := book.count(message); n == 0 || n > outages/2 { // On a slow machine the limit's interval may pass.
			t.Errorf("%q was logged %d times", message, n)
		}
	}
	equal(t, "secrets in the log", book.count("secret"), 0)
}
