package urls

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Login is a user and a password, either of which may be empty.
type Login struct{ Username, Password string }

// Deployment is a URL that may name one server, a cluster's nodes, or sentinels.
type Deployment struct {
	// Options are for the servers that hold the data.
	Options *redis.Options
	// Addrs are the URL's host and then each addr option.
	Addrs      []string
	MasterName string
	// Sentinel is the login before the URL's '@'. The data servers have it too, unless options give them their own.
	Sentinel Login
}

// RedisDeployment parses any of the forms that go-redis has for a server, a cluster or sentinels.
func RedisDeployment(text string) (Deployment, error) {
	u, err := url.Parse(text)
	// After an unescaped '#', '?' or '/' in a password, its start passes for the host and port.
	if err != nil || strings.Contains(u.Fragment+u.Opaque, "@") || u.Host != "" && strings.Contains(u.Path, "@") {
		return Deployment{}, errRedis
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return Deployment{}, errRedis
	}
	d := Deployment{Addrs: query["addr"], MasterName: query.Get("master_name")}
	data := Login{query.Get("username"), query.Get("password")}
	for _, name := range []string{"addr", "master_name", "username", "password"} {
		query.Del(name)
	}
	u.RawQuery = query.Encode()
	if d.Options, err = Redis(u.String()); err != nil {
		return Deployment{}, err
	}
	for _, addr := range d.Addrs {
		if _, _, err := net.SplitHostPort(addr); err != nil || strings.Contains(addr, "@") {
			return Deployment{}, errors.New("an addr option of the Redis URL is not of the form HOST:PORT")
		}
	}
	o := d.Options
	d.Addrs, d.Sentinel = append([]string{o.Addr}, d.Addrs...), Login{o.Username, o.Password}
	if data.Password != "" {
		o.Username, o.Password = "", data.Password
	}
	o.Username = cmp.Or(data.Username, o.Username)
	return d, nil
}
