package operator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/keys"
	"github.com/larder/larder/redisstore"
)

// ErrAmbiguous reports a key that can be read in two ways, where Redis does not show which was meant.
var ErrAmbiguous = errors.New("nothing was invalidated, because the key is ambiguous")

// Receipt describes an invalidation that has landed.
type Receipt struct {
	Server       string   `json:"server"`
	Targets      []Struck `json:"invalidated"`
	UnknownCache bool     `json:"unknown_cache"`
	Notes        []string `json:"notes,omitempty"`
}

// Struck is one key, one tag, or with neither a whole cache.
type Struck struct {
	Cache string `json:"cache"`
	Key   string `json:"key,omitempty"`
	Tag   *Text  `json:"tag,omitempty"`
	// Held says whether Redis had a record of it. Processes drop their copies in any case.
	Held bool `json:"held"`
}

// InvalidateKeys invalidates keys that share a prefix. Unless literal is set it refuses one that may be a wrong guess.
func (c *Conn) InvalidateKeys(ctx context.Context, all []Key, literal bool) (*Receipt, error) {
	r, looked := &Receipt{Server: c.Where}, map[Cache]sighting{}
	byCache := map[string][]any{}
	var order []string
	for _, key := range all {
		held := c.mayHold(ctx, key.Record)
		if key.Other != "" && !literal && (c.mayHold(ctx, key.Other) || !held && !key.pasted) {
			return nil, fmt.Errorf("%w. As typed it is\n  larder invalidate %s\nwhich --literal also means, but you may want\n  larder invalidate %s",
				ErrAmbiguous, ShellKey(key.Record), ShellKey(key.Other))
		}
		if _, done := looked[key.Cache]; !held && !done {
			seen := c.look(ctx, key.Cache)
			looked[key.Cache], r.UnknownCache, r.Notes = seen, r.UnknownCache || seen.unknown, append(r.Notes, seen.notes...)
		}
		if !held && !literal {
			if err := c.checkForm(ctx, key, looked[key.Cache].example); err != nil {
				return nil, err
			}
		}
		name := key.Cache.Name
		if byCache[name] == nil {
			order = append(order, name)
		}
		byCache[name] = append(byCache[name], key.Fields)
		r.Targets = append(r.Targets, Struck{Cache: name, Key: PrintKey(key.Record), Held: held})
	}
	return r, c.deliver(all[0].Cache, func(store *redisstore.Store) (err error) {
		for _, name := range order {
			err = errors.Join(err, store.Invalidate(ctx, name, byCache[name]...))
		}
		return err
	})
}

// mayHold errs towards true, since a failed look must not keep an invalidation from being tried.
func (c *Conn) mayHold(ctx context.Context, record string) bool {
	n, err := c.Client.Exists(ctx, record).Result()
	return n > 0 || err != nil
}

// InvalidateTags invalidates plain tags.
func (c *Conn) InvalidateTags(ctx context.Context, cache Cache, tags []string) (*Receipt, error) {
	r := &Receipt{Server: c.Where}
	for _, tag := range tags {
		stored, err := keys.EncodeTag(tag)
		if err != nil {
			return nil, err
		}
		held, err := c.inAnyHome(ctx, func(home string) string { return cache.Names.Tag(cache.Name, home, stored) })
		r.Targets = append(r.Targets, Struck{Cache: cache.Name, Tag: new(Text(tag)), Held: held || err != nil})
	}
	r.UnknownCache, r.Notes = c.Missing(ctx, cache)
	return r, c.deliver(cache, func(store *redisstore.Store) error { return store.InvalidateTags(ctx, cache.Name, tags...) })
}

// Clear invalidates a whole cache.
func (c *Conn) Clear(ctx context.Context, cache Cache) (*Receipt, error) {
	r := &Receipt{Server: c.Where}
	r.UnknownCache, r.Notes = c.Missing(ctx, cache)
	r.Targets = []Struck{{Cache: cache.Name, Held: !r.UnknownCache}}
	return r, c.deliver(cache, func(store *redisstore.Store) error { return store.Clear(ctx, cache.Name) })
}

// deliver returns nil only if Redis has acknowledged all that send asked for.
func (c *Conn) deliver(cache Cache, send func(*redisstore.Store) error) error {
	// It has no copies to keep fresh, so it needs no link, and works through a proxy too.
	store, err := redisstore.New(c.Client, redisstore.Options{
		Prefix: string(cache.Names), Mode: redisstore.TTLOnly, Timeout: c.timeout, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return fmt.Errorf("nothing was invalidated: %w", err)
	}
	err = send(store)
	// Close makes a last attempt at what is pending.
	if owed := store.Close(); owed != nil || err != nil && !errors.Is(err, larder.ErrPending) {
		return fmt.Errorf("the invalidation did not land, or only in part, and nothing will retry it; run this again: %w", errors.Join(err, owed))
	}
	return nil
}
