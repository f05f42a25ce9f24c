// Package urls parses the commands' server URLs. Its errors never quote a password, as the parsers' own may.
package urls

import (
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
)

var errRedis = errors.New("the Redis URL is not of the form redis[s]://[USER:PASSWORD@]HOST[:PORT][/DB], with special characters percent-encoded")

// Postgres parses a PostgreSQL URL.
func Postgres(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	// After an unescaped @ in a password, the rest of it passes for the host.
	if err != nil || url == "" || strings.Contains(config.ConnConfig.Host+config.ConnConfig.Database, "@") {
		return nil, errors.New("the PostgreSQL URL is not of the form postgres://[USER[:PASSWORD]@]HOST[:PORT]/DATABASE[?OPTIONS], with valid options and special characters percent-encoded")
	}
	return config, nil
}

// Redis parses a Redis URL.
func Redis(url string) (*redis.Options, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, errRedis
	}
	return options, nil
}
