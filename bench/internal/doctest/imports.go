//go:build doctest

package doctest

// The packages that snippets use without importing them. The file is read, and never built;
// it also keeps their modules in go.mod.
import (
	_ "bytes"
	_ "cmp"
	_ "context"
	_ "crypto/hmac"
	_ "crypto/sha256"
	_ "database/sql"
	_ "encoding/json"
	_ "errors"
	_ "fmt"
	_ "iter"
	_ "log"
	_ "log/slog"
	_ "maps"
	_ "math"
	_ "net/http"
	_ "os"
	_ "slices"
	_ "strconv"
	_ "strings"
	_ "sync"
	_ "sync/atomic"
	_ "testing"
	_ "testing/synctest"
	_ "time"

	_ "github.com/dgraph-io/ristretto/v2"
	_ "github.com/go-redis/cache/v9"
	_ "github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/maypok86/otter/v2"
	_ "github.com/prometheus/client_golang/prometheus"
	_ "github.com/prometheus/client_golang/prometheus/promhttp"
	_ "github.com/redis/go-redis/v9"
	_ "go.opentelemetry.io/otel"
	_ "golang.org/x/sync/singleflight"

	_ "github.com/larder/larder"
	_ "github.com/larder/larder/outbox"
	_ "github.com/larder/larder/redisstore"
)
