package bench

import (
	"context"
	"strings"
	"testing"

	"github.com/redis/rueidis"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
)

// article encodes to about 1 KB.
type article struct {
	ID, Cents         int64
	Name, Description string
	InStock           bool
	Tags              []string
}

func loadArticle(context.Context, string) (article, error) {
	return article{
		ID: 42, Cents: 1999, InStock: true,
		Name:        strings.Repeat("n", 40),
		Description: strings.Repeat("d", 760),
		Tags:        strings.Fields(strings.Repeat("a-tag-of-16-char ", 10)),
	}, nil
}

// deepCopy times hits that give each caller a value of its own, from caches that Redis keeps current.
func deepCopy(b *testing.B) {
	const articles = 1000
	ctx, key, store := context.Background(), keyFunc[string](stringKey), newStore(b)
	cache, err := larder.New(larder.Options[string, article]{Name: "article", Store: store, TTL: localTTL, Load: loadArticle})
	check(b, err)
	defer cache.Close()
	check(b, store.Sync(ctx))
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{testserver.Redis(b).Addr}})
	check(b, err)
	defer client.Close()

	fromLarder := func(k string) bool {
		a, err := cache.Get(ctx, k)
		return err == nil && len(a.Tags) > 0
	}
	fromRueidis := func(k string) bool {
		reply := client.DoCache(ctx, client.B().Get().Key(k).Cache(), localTTL)
		data, err := reply.AsBytes()
		var a article
		return err == nil && msgpack.Unmarshal(data, &a) == nil && len(a.Tags) > 0 && reply.IsCacheHit()
	}
	for _, k := range key.first(articles) {
		a, err := cache.Get(ctx, k)
		check(b, err)
		data, err := msgpack.Marshal(a)
		check(b, err)
		check(b, client.Do(ctx, client.B().Set().Key(k).Value(string(data)).Build()).Error())
		fromRueidis(k)
	}
	requests := key.zipf(articles, 1<<16)
	race(b, allHit, []entrant{{"larder", repeat(requests, fromLarder), nil}, {"rueidis", repeat(requests, fromRueidis), nil}})
}
