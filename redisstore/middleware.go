package redisstore

import (
	"context"
	"net/http"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/store"
)

// Middleware runs [Store.Sync] before each request, so that a user who has saved on one instance sees the change on any other.
// Concurrent requests share the round trip.
//
// If Sync fails or outlasts Options.Timeout, the request is still served. Reads under its context then pass
// over the copies that Sync could not vouch for, and go to Redis or, under MaxLoads, to the source.
func (s *Store) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived := clock.Now()
		ctx, cancel := context.WithTimeout(r.Context(), s.opts.Timeout)
		err := s.Sync(ctx)
		cancel()
		if err != nil {
			ctx, done := store.WithFloor(r.Context(), arrived)
			defer done()
			r = r.WithContext(ctx)
		}
		next.ServeHTTP(w, r)
	})
}
