package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"

	_ "modernc.org/sqlite" // the "sqlite" driver
)

// Product is a row of the catalog, and the value that is cached.
type Product struct {
	ID         int64  `json:"id"`
	Name       string `json:"name"`
	PriceCents int64  `json:"price_cents"`
}

const schema = `
CREATE TABLE IF NOT EXISTS products (
	id          INTEGER PRIMARY KEY,
	name        TEXT NOT NULL,
	price_cents INTEGER NOT NULL
);
INSERT OR IGNORE INTO products VALUES (1, 'Oat biscuits', 320), (2, 'Plum jam', 450), (3, 'Green tea', 610);`

// database knows nothing of the cache.
type database struct{ *sql.DB }

func openDatabase(ctx context.Context, path string) (database, error) {
	// The busy timeout makes processes wait for each other's locks.
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_pragma=busy_timeout(5000)")
	if err != nil {
		return database{}, err
	}
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return database{}, errors.Join(fmt.Errorf("prepare %s: %w", path, err), db.Close())
	}
	return database{db}, nil
}

// Product is the cache's loader. Larder reports its sql.ErrNoRows to callers as
// larder.ErrNotFound.
func (db database) Product(ctx context.Context, id int64) (Product, error) {
	p := Product{ID: id}
	err := db.QueryRowContext(ctx, `SELECT name, price_cents FROM products WHERE id = ?`, id).Scan(&p.Name, &p.PriceCents)
	return p, err
}

// SetPrice has committed when it returns nil.
func (db database) SetPrice(ctx context.Context, id, cents int64) (found bool, err error) {
	result, err := db.ExecContext(ctx, `UPDATE products SET price_cents = ? WHERE id = ?`, cents, id)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}
