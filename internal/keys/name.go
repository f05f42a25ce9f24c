package keys

import (
	"errors"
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
