package larder_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/larder/larder"
)

// tree is a cache in which loading "a/b" reads "b", after a second's work.
func tree(t *testing.T, maxLoads int) *larder.Cache[string, string] {
	var c *larder.Cache[string, string]
	c = open(t, options{MaxLoads: maxLoads, Load: func(ctx context.Context, key string) (string, error) {
		time.Sleep(time.Second)
		if _, child, ok := strings.Cut(key, "/"); ok {
			return c.Get(ctx, child)
		}
		return key, nil
	}})
	return c
}

func TestRule10ChildBorrowsItsParentsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		equal(t, "value", get(t, tree(t, 1), "a/b/c"), "c")
	})
}

func TestRule10ParentLendsToAFlightThatItJoins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := tree(t, 1)
		parent, child := startGet(t.Context(), c, "a/b"), startGet(t.Context(), c, "b")
		equal(t, "parent", parent.get(t), "b")
		equal(t, "child", child.get(t), "b")
		equal(t, "loads", c.Stats().Loads, 2)
	})
}

func TestChildrenTakeTurnsWithTheirParentsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s source
		budget := larder.NewBudget(2)
		children := open(t, options{Budget: budget, Load: s.load})
		parents := open(t, options{Budget: budget, Load: func(ctx context.Context, key string) (string, error) {
			var g errgroup.Group
			for i := range 10 {
				g.Go(func() error { _, err := children.Get(ctx, fmt.Sprint(i)); return err })
			}
			return key, g.Wait()
		}})
		get(t, parents, "page")
		equal(t, "peak", s.peak.Load(), 2)
	})
}

func TestLoaderThatNeedsItsOwnKeyFailsAtOnce(t *testing.T) {
	for name, next := range map[string]map[string]string{
		"directly":        {"a": "a", "b": "b"},
		"through another": {"a": "b", "b": "a"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var c *larder.Cache[string, string]
				c = open(t, options{Load: func(ctx context.Context, key string) (string, error) {
					time.Sleep(time.Second)
					return c.Get(ctx, next[key])
				}})
				start := time.Now()
				a, b := startGet(t.Context(), c, "a"), startGet(t.Context(), c, "b")
				wantErrText(t, a.failure(), "its own key")
				wantErrText(t, b.failure(), "its own key")
				equal(t, "wait", time.Since(start), time.Second)
			})
		})
	}
}

func TestCachesThatReadEachOtherDoNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var caches [2]*larder.Cache[string, string]
		for i := range caches {
			caches[i] = open(t, options{MaxLoads: 2, Load: func(ctx context.Context, key string) (string, error) {
				time.Sleep(time.Second)
				if _, leaf, ok := strings.Cut(key, "/"); ok {
					return caches[1-i].Get(ctx, leaf)
				}
				return key, nil
			}})
		}
		var calls []*call[string]
		for i := range 8 {
			calls = append(calls, startGet(t.Context(), caches[i%2], fmt.Sprint("parent/", i)))
		}
		for i, c := range calls {
			equal(t, "value", c.get(t), fmt.Sprint(i))
		}
	})
}

func TestChildCacheKeepsItsOwnCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s source
		children := open(t, options{MaxLoads: 2, Load: s.load})
		parents := open(t, options{Load: children.Get})
		var calls []*call[string]
		for i := range 10 {
			calls = append(calls, startGet(t.Context(), parents, fmt.Sprint(i)))
		}
		for _, c := range calls {
			c.get(t)
		}
		equal(t, "peak", s.peak.Load(), 2)
	})
}

func TestParentLendsToTheFlightsAheadOfItsChild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := tree(t, 1)
		parent := startGet(t.Context(), c, "a/b")
		for range 3 {
			startGet(t.Context(), c, "b")
			check(t, c.Invalidate(t.Context(), "b"))
		}
		equal(t, "parent", parent.get(t), "b")
	})
}
