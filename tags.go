package larder

import (
	"fmt"
	"hash/maphash"

	"github.com/larder/larder/internal/keys"
	"github.com/larder/larder/internal/local"
)

// A tag is known only once its value has loaded, so its invalidation cannot find the copies and flights that it covers.
// Instead the process numbers the tag invalidations that it hears, and each result carries the number
// from before its fetch. An invalidation sends every copy down the slow path once, to compare the two.

const (
	maxTags     = 4096
	maxTagBytes = 256 << 10
)

// tagsOf returns the encoded tags of a value.
func (c *Cache[K, V]) tagsOf(key K, v V) ([]string, error) {
	tags, bytes := c.opts.Tags(key, v), 0
	for _, tag := range tags {
		bytes += len(tag)
	}
	if len(tags) > maxTags || bytes > maxTagBytes {
		return nil, fmt.Errorf("Options.Tags gave %d tags of %d bytes in all, and the limits are %d and %d",
			len(tags), bytes, maxTags, maxTagBytes)
	}
	return keys.EncodeAll(tags, keys.EncodeTag)
}

func (c *Cache[K, V]) hashTags(texts []string) []uint64 {
	hashes := make([]uint64, len(texts))
	for i, text := range texts {
		hashes[i] = maphash.String(c.seed, text)
	}
	return hashes
}

// newTags returns nil for a value with no tags, which no tag invalidation covers.
func (c *Cache[K, V]) newTags(texts []string) *local.Tags {
	if len(texts) == 0 {
		return nil
	}
	return &local.Tags{Hashes: c.hashTags(texts)}
}

// stampTags records that r was fetched after the tag invalidation numbered seq.
func (c *Cache[K, V]) stampTags(r *result[V], seq uint64) {
	if c.opts.Tags != nil && r.absent() {
		r.tags = new(local.Tags)
	}
	if r.tags != nil {
		r.tags.Checked.Store(seq)
	}
}

// outdated reports whether a tag invalidation covers r. Any of them covers an absence, whose tags nobody knows.
func (c *Cache[K, V]) outdated(r *result[V]) bool {
	if r.tags == nil {
		return false
	}
	seq, checked := c.tagLog.Seq(), r.tags.Checked.Load()
	if checked >= seq {
		return false
	}
	if r.absent() || c.tagLog.Last(r.tags.Hashes...).Seq > checked {
		return true
	}
	r.tags.Checked.CompareAndSwap(checked, seq)
	return false
}

func (c *Cache[K, V]) dropTags(texts []string) {
	if c.opts.Tags == nil {
		c.dropAll() // Another build has tags, and this one cannot tell which of its values they would be on.
		return
	}
	c.tagLog.Add(c.hashTags(texts)...)
	c.copies.Doubt()
	c.dropAbsences()
}
