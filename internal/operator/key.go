package operator

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/keys"
)

// DefaultPrefix is redisstore's.
const DefaultPrefix = "larder"

// Cache is a cache's name under a prefix.
type Cache struct {
	Names format.Names
	Name  string
}

// NewNames checks a prefix, which is empty for the default.
func NewNames(prefix string) (format.Names, error) {
	prefix = cmp.Or(prefix, DefaultPrefix)
	if err := keys.CheckName(prefix); err != nil {
		return "", fmt.Errorf("the prefix %q %w", prefix, err)
	}
	return format.Names(prefix), nil
}

// NewCache checks a prefix and a cache's name.
func NewCache(prefix, name string) (Cache, error) {
	if err := keys.CheckName(name); err != nil {
		return Cache{}, fmt.Errorf("the cache name %.220q %w", name, err)
	}
	names, err := NewNames(prefix)
	return Cache{names, name}, err
}

// Key is a key as the operator gave it.
type Key struct {
	Cache  Cache
	Fields []string
	// Record is its name in Redis.
	Record string
	// Other is the record that the operator may have meant instead, if there is one.
	Other string

	pasted bool
}

var (
	highEscape = regexp.MustCompile(`\\x[89a-f][0-9a-f]`)
	percent    = regexp.MustCompile(`%[0-9A-F]{2}`)
)

// ParseKeys reads either a cache's name and then the plain fields of one key, or any number of
// whole Redis keys. The two cannot be confused, because a cache's name has no colon.
func ParseKeys(prefix string, args []string) ([]Key, error) {
	if !strings.Contains(args[0], ":") {
		key, err := typedKey(prefix, args[0], args[1:])
		return []Key{key}, err
	}
	all := make([]Key, len(args))
	for i, arg := range args {
		if _, rest, _ := strings.Cut(arg, ":"); strings.HasPrefix(rest, "//") { // It would pass for a key, and be printed with its password.
			return nil, errors.New("a URL goes after --redis")
		}
		var err error
		if all[i], err = pastedKey(arg); err != nil {
			return nil, fmt.Errorf("%.220q is not an entry's Redis key: %w", arg, err)
		}
		if prefix = cmp.Or(prefix, string(all[i].Cache.Names)); prefix != string(all[i].Cache.Names) {
			return nil, fmt.Errorf("the key %s is not under the prefix %q; a Redis key is PREFIX:CACHE:KEY", ShellKey(all[i].Record), prefix)
		}
	}
	return all, nil
}

func newKey(cache Cache, fields []string) (Key, error) {
	text, err := keys.EncodeAny(fields)
	return Key{Cache: cache, Fields: fields, Record: cache.Names.Entry(cache.Name, text)}, err
}

func typedKey(prefix, name string, fields []string) (Key, error) {
	cache, err := NewCache(prefix, name)
	if err != nil {
		return Key{}, err
	} else if len(fields) == 0 {
		return Key{}, errors.New("give the key's fields after the cache's name, one argument each, or a whole Redis key")
	}
	key, err := newKey(cache, fields)
	if text := strings.Join(fields, ":"); len(fields) == 1 && strings.Contains(text, ":") || percent.MatchString(text) {
		start := cache.Names.Entry(cache.Name, "")
		if other, err := pastedKey(start + strings.TrimPrefix(text, start)); err == nil && other.Record != key.Record {
			key.Other = other.Record
		}
	}
	return key, err
}

// pastedKey reads a key as these commands or redis-cli print it, whether or not a shell has taken off the quotes.
func pastedKey(text string) (Key, error) {
	var other string
	if unquoted, err := strconv.Unquote(text); err == nil && text[0] == '"' {
		text = unquoted
	} else if highEscape.MatchString(text) {
		other, text = text, highEscape.ReplaceAllStringFunc(text, func(escape string) string {
			b, _ := strconv.ParseUint(escape[2:], 16, 8)
			return string([]byte{byte(b)})
		})
	}
	record, ok := format.ParseName(text)
	if !ok || record.Kind != "" {
		return Key{}, errors.New("that has the form PREFIX:CACHE:KEY")
	}
	fields := strings.Split(record.Key, ":")
	for i := range fields {
		var err error
		if fields[i], err = url.PathUnescape(fields[i]); err != nil {
			return Key{}, err
		}
	}
	key, err := newKey(Cache{record.Names, record.Cache}, fields)
	key.Other, key.pasted = other, true
	return key, err
}

// plainTag undoes the escaping of a stored tag.
func plainTag(stored string) string {
	if tag, err := url.PathUnescape(stored); err == nil {
		return tag
	}
	return stored
}
