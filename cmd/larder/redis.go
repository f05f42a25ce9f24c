package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/larder/larder/internal/operator"
)

// redisFlags are how every command that works on a service's Redis reaches it.
type redisFlags struct {
	Redis   string        `required:"" env:"LARDER_REDIS" placeholder:"URL" help:"The caches' Redis, with their database number, as in redis://localhost:6379/0, or rediss:// for TLS. A cluster's node or a sentinel also serves. A URL without a password takes it from REDISCLI_AUTH."`
	Prefix  string        `env:"LARDER_PREFIX" placeholder:"larder" help:"The caches' redisstore.Options.Prefix."`
	CA      string        `name:"tls-ca" env:"LARDER_TLS_CA" placeholder:"FILE" help:"Trust these PEM certificates, in place of the system's."`
	Cert    string        `name:"tls-cert" env:"LARDER_TLS_CERT" placeholder:"FILE" help:"Present this PEM client certificate."`
	Key     string        `name:"tls-key" env:"LARDER_TLS_KEY" placeholder:"FILE" help:"The client certificate's key, if it is in a file of its own."`
	Timeout time.Duration `default:"5s" help:"How long to wait for each answer from Redis."`
}

// operatorFlags are those of the commands that report on Redis.
type operatorFlags struct {
	redisFlags `embed:""`
	JSON       bool `help:"Print JSON, one object on each line."`
}

// keyHelp is shared by the commands that take a key.
const keyHelp = `Give a key as the cache's name and then its fields, one argument each, with no escaping. ` +
	`Or paste a whole Redis key, as watch or redis-cli prints it. If a field begins with a dash, put the flags first, and then -- before the cache.`

func (f redisFlags) target() (*operator.Target, error) {
	if f.Timeout < time.Millisecond {
		return nil, usage(fmt.Errorf("--timeout is %v, and must be at least 1ms", f.Timeout))
	}
	if _, err := operator.NewNames(f.Prefix); err != nil {
		return nil, usage(err)
	}
	target, err := operator.NewTarget(operator.Settings{
		URL: f.Redis, Password: os.Getenv("REDISCLI_AUTH"), SentinelPassword: os.Getenv("LARDER_SENTINEL_PASSWORD"),
		CAFile: f.CA, CertFile: f.Cert, KeyFile: f.Key, Timeout: f.Timeout,
	})
	if err != nil {
		return nil, usage(err)
	}
	return target, nil
}

func (f redisFlags) connect(ctx context.Context) (*operator.Conn, error) {
	target, err := f.target()
	if err != nil {
		return nil, err
	}
	return target.Connect(ctx)
}

// print writes a result as JSON, or else as the lines that text gives.
func (f operatorFlags) print(w io.Writer, result any, text func(*page)) error {
	if f.JSON {
		return operator.WriteJSON(w, result)
	}
	p := page{w: w}
	text(&p)
	return p.err
}

// page escapes every line that it writes, so that nothing from Redis can act on a terminal or forge a line.
type page struct {
	w   io.Writer
	err error
}

func (p *page) line(format string, args ...any) {
	if p.err == nil {
		_, p.err = fmt.Fprintln(p.w, operator.Escape(fmt.Sprintf(format, args...)))
	}
}

func (p *page) notes(notes []string) {
	for _, note := range notes {
		p.line("%s", note)
	}
}
