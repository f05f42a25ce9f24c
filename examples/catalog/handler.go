package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/larder/larder"
)

type service struct {
	db       database
	products *larder.Cache[int64, Product]
}

func newHandler(db database, products *larder.Cache[int64, Product]) http.Handler {
	s := service{db: db, products: products}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /products/{id}", withID(s.getProduct))
	mux.HandleFunc("PUT /products/{id}/price", withID(s.putPrice))
	mux.HandleFunc("GET /stats", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, products.Stats()) })
	return mux
}

func (s service) getProduct(w http.ResponseWriter, r *http.Request, id int64) {
	product, err := s.products.Get(r.Context(), id)
	switch {
	case err == nil:
		writeJSON(w, product)
	case errors.Is(err, larder.ErrNotFound):
		http.Error(w, "no such product", http.StatusNotFound)
	case errors.Is(err, larder.ErrOverloaded):
		// Too many loads are waiting already. Going round the cache would
		// send the database the very load that Larder is holding back.
		w.Header().Set("Retry-After", "1")
		http.Error(w, "busy; try again", http.StatusServiceUnavailable)
	default:
		fail(w, r, err)
	}
}

func (s service) putPrice(w http.ResponseWriter, r *http.Request, id int64) {
	var body struct {
		PriceCents *int64 `json:"price_cents"`
	}
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&body)
	if err != nil || body.PriceCents == nil || *body.PriceCents < 0 {
		http.Error(w, `the body must be {"price_cents": N}, with N a whole number from 0 up`, http.StatusBadRequest)
		return
	}

	// Write first, then invalidate. Do so even if the client has hung up, and
	// even if the write reported an error: it may have committed all the same.
	ctx := context.WithoutCancel(r.Context())
	found, writeErr := s.db.SetPrice(ctx, id, *body.PriceCents)
	err = s.products.Invalidate(ctx, id)
	switch {
	case writeErr != nil:
		fail(w, r, writeErr)
	case !found:
		http.Error(w, "no such product", http.StatusNotFound)
	case errors.Is(err, larder.ErrPending):
		// The price is saved and this process shows it. Larder keeps trying to
		// tell the others, so the client has nothing to repeat.
		slog.Warn("other processes may show the old price until Redis is back", "product", id, "error", err)
		w.WriteHeader(http.StatusAccepted)
	case err != nil:
		fail(w, r, err)
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}

func withID(handle func(http.ResponseWriter, *http.Request, int64)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
		if err != nil {
			http.Error(w, "the product ID must be a whole number", http.StatusBadRequest)
			return
		}
		handle(w, r, id)
	}
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	slog.Error("request failed", "method", r.Method, "path", r.URL.Path, "error", err)
	http.Error(w, "internal error", http.StatusInternalServerError)
}
