// Package operator is behind the commands that look into a running fleet's Redis: inspect, invalidate, watch and doctor.
package operator

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/larder/larder/internal/urls"
)

// ErrUnreachable marks a failure to connect that waiting may mend.
var ErrUnreachable = errors.New("no answer")

// Settings say how to reach Redis.
type Settings struct {
	URL string
	// Password and SentinelPassword serve where the URL has none.
	Password, SentinelPassword string
	CAFile, CertFile, KeyFile  string
	// Timeout bounds each exchange.
	Timeout time.Duration
}

// Target is a Redis that has not been contacted yet.
type Target struct {
	url     urls.Deployment
	timeout time.Duration
}

// NewTarget checks the settings, and reads the files that they name.
func NewTarget(s Settings) (*Target, error) {
	d, err := urls.RedisDeployment(s.URL)
	if err != nil {
		return nil, err
	}
	o := d.Options
	o.Password = cmp.Or(o.Password, s.Password)
	d.Sentinel.Password = cmp.Or(s.SentinelPassword, d.Sentinel.Password)
	o.DialTimeout, o.ReadTimeout, o.WriteTimeout = s.Timeout, s.Timeout, s.Timeout
	o.ContextTimeoutEnabled, o.DialerRetries, o.MaxRetries = true, 1, -1
	if o.TLSConfig == nil && s.CAFile+s.CertFile+s.KeyFile != "" {
		return nil, errors.New("the --tls flags need a URL that begins with rediss://")
	} else if o.TLSConfig != nil {
		o.Dialer = tlsDialer(o.TLSConfig, s.Timeout)
		err = loadCertificates(o.TLSConfig, s)
	}
	return &Target{d, s.Timeout}, err
}

func loadCertificates(config *tls.Config, s Settings) error {
	if s.CAFile != "" {
		text, err := readPEM(s.CAFile)
		if err != nil {
			return fmt.Errorf("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return fmt.Errorf("--tls-ca: %s holds no PEM certificate", s.CAFile)
		}
	}
	if s.CertFile+s.KeyFile != "" {
		pair, err := readPair(s.CertFile, cmp.Or(s.KeyFile, s.CertFile))
		if err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}

func readPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, err := readPEM(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readPEM(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// readPEM follows a byte order mark, which would hide the file's first block.
func readPEM(file string) ([]byte, error) {
	text, err := os.ReadFile(file)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	return text, err
}

// tlsDialer accepts a certificate for the URL's host or for the server's own,
// since the servers of a cluster may share one or have one each.
func tlsDialer(shared *tls.Config, timeout time.Duration) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: timeout}, Config: shared}
		conn, err := dialer.DialContext(ctx, network, addr)
		if _, otherName := errors.AsType[x509.HostnameError](err); otherName {
			dialer.Config = shared.Clone()
			dialer.Config.ServerName = ""
			return dialer.DialContext(ctx, network, addr)
		}
		return conn, err
	}
}

// Conn is a connection to one server, to a primary behind Sentinel, or to a cluster.
type Conn struct {
	Client redis.UniversalClient
	// Where describes the deployment, and holds no credentials.
	Where string

	db      int
	timeout time.Duration
}

// Close ends the connection.
func (c *Conn) Close() error { return c.Client.Close() }

// Connect asks the first address that answers what kind of server it is, and makes the client that suits it.
func (t *Target) Connect(ctx context.Context) (conn *Conn, err error) {
	for _, addr := range t.url.Addrs {
		if conn, err = t.connectVia(ctx, addr); !errors.Is(err, ErrUnreachable) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use Redis at %s: %w", strings.Join(t.url.Addrs, ", "), err)
	}
	return conn, nil
}

func (t *Target) connectVia(ctx context.Context, addr string) (*Conn, error) {
	o := *t.url.Options
	login := urls.Login{Username: o.Username, Password: o.Password}
	mode, err := t.modeOf(ctx, addr, login)
	// Sentinels often have another password than their servers, or none.
	for _, other := range []urls.Login{t.url.Sentinel, {Password: t.url.Sentinel.Password}, {}} {
		if redis.IsAuthError(err) && other != login {
			if itsMode, _ := t.modeOf(ctx, addr, other); itsMode == "sentinel" {
				mode, login, err = itsMode, other, nil
			}
		}
	}
	c := &Conn{db: o.DB, timeout: t.timeout}
	switch {
	case err != nil:
		return nil, explain(err)
	case mode == "sentinel":
		name, err := t.masterName(ctx, addr, login)
		if err != nil {
			return nil, err
		}
		c.Where = fmt.Sprintf("%s behind the sentinel at %s, database %d", name, addr, o.DB)
		c.Client = redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: name, SentinelAddrs: t.url.Addrs, SentinelUsername: login.Username, SentinelPassword: login.Password,
			Username: o.Username, Password: o.Password, DB: o.DB, TLSConfig: o.TLSConfig, Dialer: o.Dialer, Protocol: o.Protocol,
			DialTimeout: t.timeout, ReadTimeout: t.timeout, WriteTimeout: t.timeout, ContextTimeoutEnabled: true, DialerRetries: 1, MaxRetries: 1,
		})
	case t.url.MasterName != "":
		return nil, errors.New("the URL has a master_name, and this is not a sentinel; give a sentinel's address, usually on port 26379")
	case mode == "cluster" && o.DB != 0:
		return nil, fmt.Errorf("this is a cluster, where Larder uses only database 0; take /%d off the URL", o.DB)
	case mode == "cluster":
		c.Where = "the cluster at " + addr
		c.Client = redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: t.url.Addrs, Username: o.Username, Password: o.Password, TLSConfig: o.TLSConfig, Dialer: o.Dialer, Protocol: o.Protocol,
			DialTimeout: t.timeout, ReadTimeout: t.timeout, WriteTimeout: t.timeout, ContextTimeoutEnabled: true, DialerRetries: 1,
		})
		return c, nil
	default:
		o.Addr, c.Where = addr, fmt.Sprintf("%s, database %d", addr, o.DB)
		c.Client = redis.NewClient(&o)
	}
	if err := checkPrimary(ctx, c.Client); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// checkPrimary refuses a replica, whose records may lag. A user who may not ask is left for doctor to report.
func checkPrimary(ctx context.Context, client redis.UniversalClient) error {
	switch info, err := readInfo(ctx, client, "replication"); {
	case err != nil && !forbidden(err):
		return explain(err)
	case info["role"] == "slave":
		return fmt.Errorf("this is a replica; its primary is at %s", net.JoinHostPort(info["master_host"], info["master_port"]))
	}
	return nil
}

func (t *Target) probeOptions(addr string, login urls.Login) *redis.Options {
	o := *t.url.Options
	o.Addr, o.Username, o.Password, o.DB, o.Protocol = addr, login.Username, login.Password, 0, 2
	return &o
}

// modeOf uses HELLO, which needs no permission. A server that lacks it counts as standing alone.
func (t *Target) modeOf(ctx context.Context, addr string, login urls.Login) (string, error) {
	client := redis.NewClient(t.probeOptions(addr, login))
	defer client.Close()
	reply, err := client.Do(ctx, "hello", 2).Slice()
	if err != nil && (!replied(err) || redis.IsAuthError(err)) {
		return "", err
	}
	fields := texts(reply)
	for i := 0; i+1 < len(fields); i += 2 {
		if fields[i] == "mode" {
			return fields[i+1], nil
		}
	}
	return "standalone", nil
}

func (t *Target) masterName(ctx context.Context, addr string, login urls.Login) (string, error) {
	sentinel := redis.NewSentinelClient(t.probeOptions(addr, login))
	defer sentinel.Close()
	want := t.url.MasterName
	if want != "" {
		if err := sentinel.GetMasterAddrByName(ctx, want).Err(); err == nil {
			return want, nil
		} else if !errors.Is(err, redis.Nil) {
			return "", explain(err)
		}
	}
	masters, err := sentinel.Masters(ctx).Result()
	if err != nil {
		return "", fmt.Errorf("this is a sentinel; add ?master_name=NAME to the URL: %w", err)
	}
	var names []string
	for _, master := range masters {
		if fields, _ := master.([]any); len(fields) > 1 {
			names = append(names, texts(fields)[1]) // The first field is the name.
		}
	}
	if len(names) != 1 || want != "" {
		return "", fmt.Errorf("this is a sentinel, and it watches %q; put ?master_name=NAME in the URL, with one of those", names)
	}
	return names[0], nil
}

// explain adds what to try to an error from connecting.
func explain(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case redis.IsAuthError(err):
		return fmt.Errorf("%w; give the password in the URL or in REDISCLI_AUTH, and a sentinel's in LARDER_SENTINEL_PASSWORD", err)
	case untrusted:
		return fmt.Errorf("%w; for a private CA, give --tls-ca FILE", err)
	case plain:
		return fmt.Errorf("%w; for a server without TLS, use redis:// in the URL", err)
	case strings.Contains(err.Error(), "remote error: tls"):
		return fmt.Errorf("%w; for a client certificate, give --tls-cert FILE and --tls-key FILE", err)
	case replied(err) && !redis.IsLoadingError(err):
		return err
	case errors.Is(err, syscall.ECONNREFUSED): // before any TLS, which therefore is not the cause
		return fmt.Errorf("%w: %w; check that the server is running, and that the address and port are its own", ErrUnreachable, err)
	}
	return fmt.Errorf("%w: %w; check that the server is running at that address, and whether the server needs TLS (rediss://) or a client certificate (--tls-cert)", ErrUnreachable, err)
}
