package keys

import (
	"errors"
	"fmt"
	"strings"
)

const maxNameLen = 200

// CheckName reports why s cannot be a prefix or a cache's name. Both are written
// unescaped, so they must not hold anything that separates the parts of a record's name.
func CheckName(s string) error {
	foreign := func(r rune) bool {
		letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !letter && !strings.ContainsRune("_-./", r)
	}
	if s == "" || len(s) > maxNameLen || strings.ContainsFunc(s, foreign) {
		return errors.New("must be 1 to 200 ASCII letters, digits, '_', '-', '.' or '/' (a ':' could make keys collide)")
	}
	return nil
}

// EncodeTag returns a tag's text, which is that of a string key.
func EncodeTag(tag string) (string, error) {
	if len(tag) > MaxLen {
		return "", fmt.Errorf("a tag is longer than the limit of %d bytes", MaxLen)
	}
	return string(appendEscaped(make([]byte, 0, 64), tag)), nil
}

// EncodeAll returns the text of each item that has one, and the error of the first that has none.
func EncodeAll[T any](items []T, encode func(T) (string, error)) (texts []string, first error) {
	texts = make([]string, 0, len(items))
	for _, item := range items {
		if text, err := encode(item); err == nil {
			texts = append(texts, text)
		} else if first == nil {
			first = err
		}
	}
	return texts, first
}
