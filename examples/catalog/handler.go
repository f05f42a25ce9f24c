package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/larder/larder"
)

type service struct {
	db       database
	products *larder.Cache[productKey, Product]
	pages    *larder.Cache[pageKey, []Product]
}

func (s service) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{tenant}/pages/{n}", route(s.getPage))
	mux.HandleFunc("GET /{tenant}/products/{n}", route(s.getProduct))
	mux.HandleFunc("PUT /{tenant}/products/{n}/price", route(s.putPrice))
	mux.HandleFunc("DELETE /{tenant}/products/{n}", route(s.deleteProduct))
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.HandleFunc("GET /stats", func(w http.ResponseWriter, r *http.Request) {
		reply(w, r, map[string]larder.Stats{productCache: s.products.Stats(), pageCache: s.pages.Stats()}, nil)
	})
	return mux
}

func (s service) getPage(w http.ResponseWriter, r *http.Request, tenant string, number int64) {
	page, err := s.pages.Get(r.Context(), pageKey{tenant, number})
	reply(w, r, page, err)
}

func (s service) getProduct(w http.ResponseWriter, r *http.Request, tenant string, id int64) {
	product, err := s.products.Get(r.Context(), productKey{tenant, id})
	reply(w, r, product, err)
}

func (s service) putPrice(w http.ResponseWriter, r *http.Request, tenant string, id int64) {
	var body struct {
		PriceCents *int64 `json:"price_cents"`
	}
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&body)
	if err != nil || body.PriceCents == nil || *body.PriceCents < 0 {
		http.Error(w, `the body must be {"price_cents": N}, with N a whole number from 0 up`, http.StatusBadRequest)
		return
	}
	s.write(w, r, setPrice(productKey{tenant, id}, *body.PriceCents))
}

func (s service) deleteProduct(w http.ResponseWriter, r *http.Request, tenant string, id int64) {
	s.write(w, r, remove(productKey{tenant, id}))
}

func (s service) write(w http.ResponseWriter, r *http.Request, c change) {
	if err := s.db.commit(r.Context(), c); err != nil {
		fail(w, r, err)
		return
	}
	// The outbox will reach every process, a moment from now. Invalidating here
	// too makes this process show the change before the client has its answer.
	ctx := context.WithoutCancel(r.Context())
	if err := errors.Join(s.products.Invalidate(ctx, c.key), s.pages.InvalidateTags(ctx, c.pages)); err != nil {
		slog.Warn("other processes may show old values until the relay delivers", "error", err)
		w.WriteHeader(http.StatusAccepted)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

var tenantName = regexp.MustCompile(`^[a-z0-9-]{1,63}$`)

// route reads the path. A real service would take the tenant from the caller's credentials.
func route(handle func(w http.ResponseWriter, r *http.Request, tenant string, n int64)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		tenant := r.PathValue("tenant")
		n, err := strconv.ParseInt(r.PathValue("n"), 10, 32)
		switch {
		case !tenantName.MatchString(tenant):
			http.Error(w, "a tenant is up to 63 lower-case letters, digits and hyphens", http.StatusBadRequest)
		case err != nil || n < 1:
			http.Error(w, "a product ID or page is a whole number from 1 to 2147483647", http.StatusBadRequest)
		default:
			handle(w, r, tenant, n)
		}
	}
}

func reply[T any](w http.ResponseWriter, r *http.Request, value T, err error) {
	if err != nil {
		fail(w, r, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	switch {
	case errors.Is(err, larder.ErrNotFound), errors.Is(err, pgx.ErrNoRows):
		http.Error(w, "no such product", http.StatusNotFound)
	case errors.Is(err, larder.ErrOverloaded):
		// Too many loads are waiting already. Going round the cache would
		// send the database the very load that Larder is holding back.
		w.Header().Set("Retry-After", "1")
		http.Error(w, "busy; try again", http.StatusServiceUnavailable)
	default:
		slog.Error("request failed", "method", r.Method, "path", r.URL.Path, "error", err)
		http.Error(w, "internal error", http.StatusInternalServerError)
	}
}
