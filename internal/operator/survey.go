package operator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
)

const (
	// A scan asks for this many keys at a time, and rests in between for at least as long as that took.
	pageSize = 100
	minRest  = 5 * time.Millisecond
	// lookSample bounds the keys that look scans on each primary.
	lookSample = 2000
	maxListed  = 20
)

// scan passes visit the keys that match, among about sample of the server's. It reports whether that was all of them.
func (p primary) scan(ctx context.Context, match string, sample int, visit func([]string) error) (whole bool, err error) {
	var cursor uint64
	for asked := 0; asked < sample; asked += pageSize {
		began := time.Now()
		var page []string
		if page, cursor, err = p.Scan(ctx, cursor, match, pageSize).Result(); err != nil {
			return false, err
		}
		if err := visit(page); err != nil || cursor == 0 {
			return err == nil, err
		}
		if !clock.Sleep(ctx, max(minRest, time.Since(began))) {
			return false, ctx.Err()
		}
	}
	return false, nil
}

// sighting is what Redis shows of a cache.
type sighting struct {
	unknown bool   // there is no trace of it
	example string // the record of one of its entries, if any was seen
	notes   []string
}

// look helps an operator who has found nothing, with notes on what is there instead. What it may not read, it leaves out.
func (c *Conn) look(ctx context.Context, cache Cache) sighting {
	hasEra, err := c.hasEra(ctx, cache)
	if err != nil {
		return sighting{}
	}
	var example string
	others := map[string]bool{}
	primaries, _ := c.primaries(ctx)
	for _, p := range primaries {
		if example != "" {
			break
		}
		_, _ = p.scan(ctx, "*", lookSample, func(page []string) error {
			for _, name := range page {
				switch r, ok := format.ParseName(name); {
				case ok && r.Kind == "" && cache == Cache{r.Names, r.Cache}:
					example = name
					return errEnough
				case ok && r.Kind == "era":
					others[string(r.Names)+":"+r.Cache] = true
				}
			}
			return nil
		})
	}
	if example != "" {
		return sighting{example: example, notes: []string{"To compare, another key of this cache is " + ShellKey(example)}}
	} else if hasEra {
		return sighting{}
	}
	notes := []string{fmt.Sprintf("The cache %q seems unknown under the prefix %q on %s. Check its name, --prefix and the URL's database. "+
		"A cache that is LocalOnly, or has not been read since it was cleared, looks the same.", cache.Name, cache.Names, c.Where)}
	if len(others) > 0 {
		notes = append(notes, "Caches seen here, as PREFIX:CACHE: "+list(others))
	}
	if len(primaries) == 1 && !primaries[0].clustered {
		databases, _ := readInfo(ctx, c.Client, "keyspace")
		if delete(databases, fmt.Sprint("db", c.db)); len(databases) > 0 {
			notes = append(notes, "Other databases with keys: "+list(databases))
		}
	}
	return sighting{unknown: true, notes: notes}
}

// Missing reports whether Redis shows no trace of the cache, and if so has notes on what is there instead.
func (c *Conn) Missing(ctx context.Context, cache Cache) (unknown bool, notes []string) {
	if hasEra, err := c.hasEra(ctx, cache); !hasEra && err == nil {
		if seen := c.look(ctx, cache); seen.unknown {
			return true, seen.notes
		}
	}
	return false, nil
}

func (c *Conn) hasEra(ctx context.Context, cache Cache) (bool, error) {
	return c.inAnyHome(ctx, func(home string) string { return cache.Names.Era(cache.Name, home) })
}

var errEnough = errors.New("the scan has found what it sought")

// list names the first few keys of a set.
func list[V any](set map[string]V) string {
	names := slices.Sorted(maps.Keys(set))
	if len(names) > maxListed {
		names = append(names[:maxListed], "and more")
	}
	return strings.Join(names, ", ")
}
