package demo

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/semaphore"
	_ "modernc.org/sqlite" // the "sqlite" driver

	"github.com/larder/larder/internal/urls"
)

// product is a row of the catalog. Its price only ever rises, so of two prices
// the lower is the older.
type product struct {
	ID    int64
	Name  string
	Price int64
}

// database is the source: one table behind a small pool. Its SQL is common to
// SQLite and PostgreSQL.
type database struct {
	description string
	sql         *sql.DB
	table       string
	dir         string // holds SQLite's files; empty for PostgreSQL

	// pool queues callers in order of arrival, which database/sql does not.
	pool *semaphore.Weighted
	// meter is nil during a warm-up, whose queries are neither counted nor delayed.
	meter atomic.Pointer[queryMeter]
}

// openDatabase creates table, with products 0 to products-1, in PostgreSQL if
// url is set and else in a temporary SQLite file.
func openDatabase(ctx context.Context, url, table string, products, pool int) (*database, error) {
	db := &database{table: table, pool: semaphore.NewWeighted(int64(pool))}
	var err error
	if url != "" {
		err = db.reachPostgres(ctx, url)
	} else {
		err = db.openSQLite()
	}
	if err != nil {
		return nil, err
	}
	db.sql.SetMaxOpenConns(pool)
	db.sql.SetMaxIdleConns(pool)

	err = db.execToEnd(`CREATE TABLE ` + table + ` (id BIGINT PRIMARY KEY, name TEXT NOT NULL, price BIGINT NOT NULL)`)
	if err == nil {
		err = db.execToEnd(fmt.Sprintf(`WITH RECURSIVE n(id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM n WHERE id + 1 < %d)
			INSERT INTO %s SELECT id, 'Product ' || id, 1000 FROM n`, products, table))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("create table %s: %w", table, err), db.close())
	}
	return db, nil
}

func (db *database) reachPostgres(ctx context.Context, url string) error {
	parsed, err := urls.Postgres(url)
	if err != nil {
		return err
	}
	config := parsed.ConnConfig
	db.description = fmt.Sprintf("PostgreSQL at %s:%d", config.Host, config.Port)
	db.sql = stdlib.OpenDB(*config)
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := db.sql.PingContext(ctx); err != nil {
		return errors.Join(fmt.Errorf("cannot use %s: %w", db.description, err), db.sql.Close())
	}
	return nil
}

func (db *database) openSQLite() (err error) {
	if db.dir, err = os.MkdirTemp("", "larder-demo-"); err != nil {
		return fmt.Errorf("make a directory for SQLite: %w", err)
	}
	db.description = "SQLite"
	db.sql, err = sql.Open("sqlite", filepath.Join(db.dir, "catalog.db")+
		"?_pragma=busy_timeout(1000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)")
	if err != nil {
		return errors.Join(err, os.RemoveAll(db.dir))
	}
	return nil
}

// execToEnd runs a statement that Ctrl-C must not interrupt: the server might
// finish a cancelled CREATE after the DROP that cleans up.
func (db *database) execToEnd(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), cleanUpTimeout)
	defer cancel()
	_, err := db.sql.ExecContext(ctx, statement)
	return err
}

func (db *database) close() error {
	if db.dir != "" {
		return errors.Join(db.sql.Close(), os.RemoveAll(db.dir))
	}
	err := db.execToEnd(`DROP TABLE IF EXISTS ` + db.table)
	if err != nil {
		err = fmt.Errorf("table %s is left in the database: %w", db.table, err)
	}
	return errors.Join(err, db.sql.Close())
}

func (db *database) product(ctx context.Context, id int64) (product, error) {
	p := product{ID: id}
	err := db.queryRow(ctx, `SELECT name, price FROM `+db.table+` WHERE id = $1`, id, &p.Name, &p.Price)
	return p, err
}

func (db *database) raisePrice(ctx context.Context, id int64) (price int64, err error) {
	err = db.queryRow(ctx, `UPDATE `+db.table+` SET price = price + 1 WHERE id = $1 RETURNING price`, id, &price)
	return price, err
}

func (db *database) queryRow(ctx context.Context, query string, id int64, into ...any) error {
	var delay time.Duration
	if meter := db.meter.Load(); meter != nil {
		meter.arrive(time.Now())
		defer meter.leave()
		delay = queryDelay
	}
	if err := db.pool.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("waiting for a database connection: %w", err)
	}
	defer db.pool.Release(1)
	// The delay comes after the query, so a row can change while it is on its
	// way back, as it can on a network.
	defer time.Sleep(delay)
	return db.sql.QueryRowContext(ctx, query, id).Scan(into...)
}
