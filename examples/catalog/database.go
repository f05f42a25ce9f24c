package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/larder/larder/outbox"
)

const pageSize = 20

// Product is a row of the catalog.
type Product struct {
	ID         int64  `json:"id"`
	Name       string `json:"name"`
	PriceCents int64  `json:"price_cents"`
}

// schema stands for your migrations. Its lock lets many processes start at once.
const schema = `
SELECT pg_advisory_xact_lock(hashtext('catalog schema'));
DO $$ BEGIN
	IF to_regclass('products') IS NULL THEN
		CREATE TABLE products (
			tenant      text,
			id          bigint,
			name        text NOT NULL,
			price_cents bigint NOT NULL,
			PRIMARY KEY (tenant, id)
		);
		INSERT INTO products VALUES
			('acme', 1, 'Oat biscuits', 320), ('acme', 2, 'Plum jam', 450), ('globex', 1, 'Green tea', 610);
	END IF;
END $$`

type database struct {
	pool   *pgxpool.Pool
	outbox outbox.Outbox // the zero value is the table larder_outbox
}

func (db database) migrate(ctx context.Context) error {
	if _, err := db.pool.Exec(ctx, schema); err != nil {
		return fmt.Errorf("create the products table: %w", err)
	}
	return db.outbox.Install(ctx, outbox.Pgx(db.pool))
}

// product is a loader. Its pgx.ErrNoRows reaches callers as larder.ErrNotFound.
func (db database) product(ctx context.Context, key productKey) (Product, error) {
	p := Product{ID: key.ID}
	err := db.pool.QueryRow(ctx, `SELECT name, price_cents FROM products WHERE tenant = $1 AND id = $2`,
		key.Tenant, key.ID).Scan(&p.Name, &p.PriceCents)
	return p, err
}

// page is a loader. It reads the table and not the product cache, which may
// hear of a change later than the page does.
func (db database) page(ctx context.Context, key pageKey) ([]Product, error) {
	rows, err := db.pool.Query(ctx, `SELECT id, name, price_cents FROM products WHERE tenant = $1 ORDER BY id LIMIT $2 OFFSET $3`,
		key.Tenant, pageSize, (key.Number-1)*pageSize)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Product])
}

// A change is a statement about one product, and the tag of the pages that it outdates.
type change struct {
	key   productKey
	pages string
	sql   string
	args  []any
}

func setPrice(key productKey, cents int64) change {
	return change{key, productTag(key),
		`UPDATE products SET price_cents = $3 WHERE tenant = $1 AND id = $2`, []any{key.Tenant, key.ID, cents}}
}

// remove outdates all the tenant's pages, since later products move up.
func remove(key productKey) change {
	return change{key, tenantTag(key.Tenant),
		`DELETE FROM products WHERE tenant = $1 AND id = $2`, []any{key.Tenant, key.ID}}
}

// commit makes the change and records its invalidations in one transaction, so
// neither can happen without the other. It returns pgx.ErrNoRows for an unknown product.
func (db database) commit(ctx context.Context, c change) error {
	return pgx.BeginFunc(ctx, db.pool, func(tx pgx.Tx) error {
		result, err := tx.Exec(ctx, c.sql, c.args...)
		if err != nil {
			return err
		}
		if result.RowsAffected() == 0 {
			return pgx.ErrNoRows
		}
		if err := db.outbox.Invalidate(ctx, outbox.Pgx(tx), productCache, c.key); err != nil {
			return err
		}
		return db.outbox.InvalidateTags(ctx, outbox.Pgx(tx), pageCache, c.pages)
	})
}
