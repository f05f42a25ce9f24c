package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// DB is a transaction, connection or pool to run statements on. [SQL] and [Pgx] make one.
type DB interface {
	exec(ctx context.Context, query string, args ...any) error
	queryRow(ctx context.Context, query string) pgx.Row
}

// SQL adapts a *sql.Tx, *sql.Conn or *sql.DB, with any PostgreSQL driver.
func SQL(db sqlExecer) DB { return sqlDB{db} }

// Pgx adapts a pgx.Tx, *pgx.Conn or *pgxpool.Pool.
func Pgx(db pgxExecer) DB { return pgxDB{db} }

type sqlExecer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

type sqlDB struct{ db sqlExecer }

func (d sqlDB) exec(ctx context.Context, query string, args ...any) error {
	_, err := d.db.ExecContext(ctx, query, args...)
	return err
}

func (d sqlDB) queryRow(ctx context.Context, query string) pgx.Row {
	return d.db.QueryRowContext(ctx, query)
}

type pgxExecer interface {
	Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error)
	QueryRow(ctx context.Context, query string, args ...any) pgx.Row
}

type pgxDB struct{ db pgxExecer }

func (d pgxDB) exec(ctx context.Context, query string, args ...any) error {
	_, err := d.db.Exec(ctx, query, args...)
	return err
}

func (d pgxDB) queryRow(ctx context.Context, query string) pgx.Row {
	return d.db.QueryRow(ctx, query)
}

// explainMissing adds the remedy to an error that says the table does not exist.
func explainMissing(err error) error {
	const undefinedTable = "42P01"
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) && coded.SQLState() == undefinedTable {
		return fmt.Errorf("%w; create it with Outbox.Install, or with the SQL that \"larder outbox\" prints", err)
	}
	return err
}
