package outbox_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/larder/larder/internal/keys"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/outbox"
)

// watched is a schema of a test's own, with an outbox in it.
type watched struct {
	*testing.T
	pool *pgxpool.Pool
}

func TestTriggers(t *testing.T) {
	url := testserver.Postgres(t).URL
	for name, test := range map[string]func(watched){
		"writes": triggersRecordEveryWrite, "keys": triggersMatchGoKeys, "trees": triggersCoverPartitionsAndChildren,
		"writers": triggersServeAnyWriter, "names": triggersTakeAnyName, "refusals": triggersRefuseWhatTheyWouldMiss,
		"reinstall": triggersInstallOnce,
	} {
		t.Run(name, func(t *testing.T) {
			config, err := pgxpool.ParseConfig(url)
			w := watched{T: t}
			w.must(err)
			config.ConnConfig.RuntimeParams["search_path"] = name
			w.pool, err = pgxpool.NewWithConfig(t.Context(), config)
			w.must(err)
			defer w.pool.Close()
			w.run("CREATE SCHEMA " + name)
			w.must(outbox.Outbox{}.Install(t.Context(), outbox.Pgx(w.pool)))
			test(w)
		})
	}
}

func (w watched) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w watched) run(sql string, args ...any) {
	w.Helper()
	_, err := w.pool.Exec(w.Context(), sql, args...)
	w.must(err)
}

func (w watched) install(table, cache string, key ...string) error {
	return outbox.Outbox{}.InstallTrigger(w.Context(), outbox.Pgx(w.pool), outbox.Trigger{Table: table, Cache: cache, Key: key})
}

// records runs sql and checks the rows that it adds to the outbox, each given as "CACHE KEY" or "CACHE clear".
func (w watched) records(sql string, want ...string) {
	w.Helper()
	w.run(sql)
	rows, _ := w.pool.Query(w.Context(), "DELETE FROM larder_outbox RETURNING cache, kind, parts")
	got, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		var cache, kind string
		var parts [][]byte
		if err := row.Scan(&cache, &kind, &parts); err != nil || kind != "key" {
			return cache + " " + kind, err
		}
		var texts []string
		for _, part := range parts {
			texts = append(texts, string(part))
		}
		key, err := keys.EncodeAny(texts)
		return cache + " " + key, err
	})
	w.must(err)
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		w.Errorf("%s\nrecorded %q\n    want %q", sql, got, want)
	}
}

func triggersRecordEveryWrite(w watched) {
	w.run(`CREATE TABLE owners (id int PRIMARY KEY); INSERT INTO owners VALUES (1), (2);
		CREATE TABLE t (id bigint UNIQUE, owner int REFERENCES owners ON DELETE CASCADE ON UPDATE CASCADE, doc json)`)
	w.must(w.install("t", "c", "id"))
	w.records("INSERT INTO t VALUES (1, 1), (2, 2), (NULL, 1)", "c 1", "c 2")
	w.records("UPDATE t SET doc = '1'", "c 1", "c 2")
	w.records("UPDATE t SET id = 3 WHERE id = 2", "c 2", "c 3")
	w.records("UPDATE t SET id = 4 WHERE id IS NULL", "c 4")
	w.records("UPDATE t SET doc = '2' WHERE false")
	w.records("BEGIN; DELETE FROM t; ROLLBACK")
	w.records("INSERT INTO t VALUES (1), (5) ON CONFLICT (id) DO UPDATE SET doc = '3'", "c 1", "c 5")
	w.records(`MERGE INTO t USING (VALUES (4), (5), (6)) s(id) ON t.id = s.id WHEN MATCHED AND s.id = 4 THEN DELETE
		WHEN MATCHED THEN UPDATE SET doc = '4' WHEN NOT MATCHED THEN INSERT VALUES (s.id)`, "c 4", "c 5", "c 6")
	_, err := w.pool.CopyFrom(w.Context(), pgx.Identifier{"t"}, []string{"id"}, pgx.CopyFromRows([][]any{{7}}))
	w.must(err)
	w.records("SELECT 'after COPY'", "c 7")
	w.records("CREATE VIEW v AS TABLE t; DELETE FROM v WHERE id = 7", "c 7")
	w.records("UPDATE owners SET id = 9 WHERE id = 2", "c 3")
	w.records("DELETE FROM owners", "c 1", "c 3")
	w.records("ALTER TABLE t ADD extra int; DELETE FROM t WHERE id = 5", "c 5")
	w.records("DROP VIEW v; ALTER TABLE t DROP doc, ALTER id TYPE text; UPDATE t SET id = 'six'", "c 6", "c six")
	w.records("TRUNCATE owners CASCADE", "c clear")
}

func triggersMatchGoKeys(w watched) {
	w.run(`CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('so so');
		CREATE DOMAIN flag AS boolean; CREATE DOMAIN switch AS flag;
		CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		CREATE TABLE t (s text, n bigint, u uuid, b switch, m mood);
		CREATE TABLE spelled (a citext, b text COLLATE nocase, c char(4))`)
	w.must(w.install("t", "c", "n", "s", "u", "b", "m"))
	type key struct {
		N int64
		S string
		U uuid.UUID
		B bool
		M string
	}
	for i, s := range []string{"", "NULL", `a:b %3A {x},"\x41\'`, " é 日本 🥫\n\t\x01 "} {
		k := key{-1<<63 + int64(i), s, uuid.NewSHA1(uuid.Nil, []byte(s)), i%2 == 0, "so so"}
		text, err := keys.EncodeAny(k)
		w.must(err)
		w.run("INSERT INTO t VALUES ($1, $2, $3, $4::boolean, 'so so')", k.S, k.N, k.U, k.B)
		w.records("DELETE FROM t", "c "+text, "c "+text)
	}
	w.records("INSERT INTO t (n, s) VALUES (1, 'the rest is NULL')")

	w.run("INSERT INTO spelled VALUES ('x', 'y', 'z')")
	for _, column := range []string{"a", "b", "c"} {
		w.must(w.install("spelled", column, column))
	}
	w.records("UPDATE spelled SET a = 'X', b = 'Y'", "a x", "a X", "b y", "b Y", "c z", "c z%20%20%20")
}

func triggersCoverPartitionsAndChildren(w watched) {
	w.run(`CREATE TABLE t (id int, v int) PARTITION BY RANGE (id);
		CREATE TABLE low (v int, id int); ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (0) TO (10);
		CREATE TABLE mid PARTITION OF t FOR VALUES FROM (10) TO (20) PARTITION BY RANGE (id);
		CREATE TABLE leaf PARTITION OF mid DEFAULT;
		CREATE TABLE parent (id int); CREATE TABLE child (more int) INHERITS (parent)`)
	w.must(w.install("t", "c", "id"))
	w.records("INSERT INTO t VALUES (1); INSERT INTO low (id) VALUES (2); INSERT INTO mid VALUES (11); INSERT INTO leaf VALUES (12)",
		"c 1", "c 2", "c 11", "c 12")
	w.records("UPDATE t SET id = 13 WHERE id = 1", "c 1", "c 13")
	w.records("TRUNCATE leaf", "c clear")

	w.run("CREATE TABLE later PARTITION OF t DEFAULT")
	w.records("INSERT INTO later VALUES (21)", "c 21")
	w.records("UPDATE later SET id = 22", "c 21", "c 22")
	w.records("DELETE FROM later", "c 22")
	w.must(w.install("t", "c", "id"))
	w.records("INSERT INTO t VALUES (3), (23); TRUNCATE later", "c 3", "c 23", "c clear")

	w.must(w.install("parent", "p", "id"))
	w.records("INSERT INTO child VALUES (1)", "p 1")
	w.records("UPDATE parent SET id = 2", "p 1", "p 2")
}

func triggersServeAnyWriter(w watched) {
	w.run(`CREATE ROLE clerk; GRANT ALL ON SCHEMA writers TO clerk;
		CREATE TABLE t (id int) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF t FOR VALUES IN (1); ALTER TABLE t OWNER TO clerk`)
	w.must(w.install("t", "c", "id"))
	w.run(`DO $$ BEGIN ASSERT (SELECT bool_and(proowner = 'clerk'::regrole) FROM pg_proc WHERE pronamespace = 'writers'::regnamespace AND prosecdef),
		'the triggers run as their installer'; END $$`)
	w.records("SET LOCAL ROLE clerk; SET LOCAL search_path = ''; INSERT INTO writers.t VALUES (1)", "c 1")
	w.records("SET LOCAL ROLE clerk; CREATE TABLE two PARTITION OF t DEFAULT; INSERT INTO two VALUES (2)", "c 2")
	w.records("CREATE TEMP TABLE larder_outbox (x int) ON COMMIT DROP; DELETE FROM one", "c 1")
	w.records("SET LOCAL session_replication_role = replica; INSERT INTO t VALUES (1), (3); TRUNCATE one", "c 1", "c 3", "c clear")
}

func triggersTakeAnyName(w watched) {
	long := strings.Repeat("c", 199)
	for _, name := range []string{`a"b'c\`, "$larder$ $body$ $$", "%s %1$I {{key}} :x", "Größe.\n\x1b--", "new", "k1", strings.Repeat("n", 63)} {
		quoted := pgx.Identifier{name}.Sanitize()
		w.run(fmt.Sprintf("CREATE TABLE %s (%[1]s int, other int)", quoted))
		w.must(w.install(name, long+"1", name))
		w.must(w.install(name, long+"2", name))
		w.must(w.install(name, long+"2", "other"))
		w.records("INSERT INTO "+quoted+" VALUES (1, 2)", long+"1 1", long+"2 1", long+"2 2")
	}
}

func triggersRefuseWhatTheyWouldMiss(w watched) {
	w.run(`CREATE DOMAIN price AS numeric; CREATE TABLE t (id int, at timestamptz, p price, b bytea, ids int[]);
		CREATE VIEW v AS TABLE t; CREATE TABLE child () INHERITS (t);
		CREATE FOREIGN DATA WRAPPER nowhere; CREATE SERVER far FOREIGN DATA WRAPPER nowhere;
		CREATE TABLE spread (id int) PARTITION BY LIST (id); CREATE FOREIGN TABLE remote PARTITION OF spread DEFAULT SERVER far`)
	for _, c := range []struct{ table, cache, key, want string }{
		{"t", "c", "id at", "column at of refusals.t has type timestamp with time zone"},
		{"t", "c", "p", "has type numeric"},
		{"t", "c", "b", "has type bytea"},
		{"t", "c", "ids", "has type integer[]"},
		{"t", "c", "ID", `has no column "ID"`},
		{"t", "c", "", "at least one key column"},
		{"t", "c", strings.Repeat("n", 64), "at most 63 bytes"},
		{"t", "a:b", "id", `cache name "a:b"`},
		{"absent", "c", "id", `table "absent" does not exist`},
		{"v", "c", "id", "v is a view"},
		{"spread", "c", "id", "remote is a foreign table"},
		{"child", "c", "id", "writes through t"},
		{"larder_outbox", "c", "id", "the outbox itself"},
	} {
		if err := w.install(c.table, c.cache, strings.Fields(c.key)...); err == nil || !strings.Contains(err.Error(), c.want) {
			w.Errorf("%+v: got %v", c, err)
		}
	}
	w.records("INSERT INTO t VALUES (1)")
	w.run("DROP TABLE larder_outbox")
	if err := w.install("t", "c", "id"); err == nil || !strings.Contains(err.Error(), "install it first") {
		w.Errorf("with no outbox: got %v", err)
	}
}

func triggersInstallOnce(w watched) {
	w.run("CREATE TABLE t (id int)")
	var fleet errgroup.Group
	for range 8 {
		fleet.Go(func() error { return w.install("t", "c", "id") })
	}
	w.must(fleet.Wait())

	// A process that starts must not wait for open writes, with every other writer queued behind it.
	writer, err := w.pool.Begin(w.Context())
	w.must(err)
	_, err = writer.Exec(w.Context(), "INSERT INTO t VALUES (1)")
	w.must(err)
	script, err := outbox.Outbox{Schema: "reinstall"}.TriggerSQL(outbox.Trigger{Schema: "reinstall", Table: "t", Cache: "c", Key: []string{"id"}})
	w.must(err)
	_, err = w.pool.Exec(w.Context(), "SET LOCAL lock_timeout = '1s';"+script)
	w.must(writer.Commit(w.Context()))
	w.must(err)
	w.records("INSERT INTO t VALUES (2)", "c 1", "c 2")
}
