package testserver

import (
	"errors"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// These ports lie above those of the Redis servers and their cluster buses,
// and below the ephemeral range.
const (
	firstPostgresPort = 32000
	postgresPortCount = 768
)

// PostgresServer is a PostgreSQL cluster that belongs to one test.
type PostgresServer struct {
	// URL connects to an empty database as a superuser.
	URL string
}

// Postgres starts an empty cluster, which is stopped when the test ends. It takes
// a second or two, so related cases do well to share one, with a schema each.
func Postgres(tb testing.TB) *PostgresServer {
	tb.Helper()
	bin, err := postgresBin()
	if err != nil {
		missing(tb, err)
	}
	dir, attr := serverDir(tb, "postgres")
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), append([]string{"-D", dir}, args...)...)
		cmd.Dir, cmd.SysProcAttr = dir, attr
		return cmd
	}
	initdb := command("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		tb.Fatalf("initdb: %v\n%s", err, out)
	}
	for range 20 {
		port := strconv.Itoa(firstPostgresPort + rand.IntN(postgresPortCount))
		var log string
		log, err = serve(tb, command("postgres", "-h", "127.0.0.1", "-p", port,
			"--unix_socket_directories=", "--fsync=off", "--full_page_writes=off", "--max_connections=200"),
			func(log string) bool { return strings.Contains(log, "ready to accept connections") })
		if err == nil {
			return &PostgresServer{URL: "postgres://postgres@127.0.0.1:" + port + "/postgres?sslmode=disable"}
		}
		if !strings.Contains(log, "already in use") {
			break
		}
	}
	tb.Fatalf("start postgres: %v", err)
	return nil
}

// postgresBin returns the directory of the server's programs. Debian keeps them off PATH.
func postgresBin() (string, error) {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	path, err := exec.LookPath("initdb")
	if err != nil {
		return "", errors.New("PostgreSQL's initdb is neither on PATH nor under /usr/lib/postgresql")
	}
	path, err = filepath.EvalSymlinks(path)
	return filepath.Dir(path), err
}
