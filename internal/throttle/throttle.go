// Package throttle keeps a repeating failure from flooding the log.
package throttle

import (
	"log/slog"
	"sync"
	"time"

	"github.com/larder/larder/internal/clock"
)

const interval = 10 * time.Second

// Logger writes each distinct message at most once per interval.
type Logger struct {
	*slog.Logger

	mu   sync.Mutex // guards seen
	seen map[string]history
}

type history struct {
	quietUntil clock.Time
	suppressed int
}

// New wraps log, or the default logger if it is nil. Every record carries args.
func New(log *slog.Logger, args ...any) *Logger {
	if log == nil {
		log = slog.Default()
	}
	return &Logger{Logger: log.With(args...), seen: map[string]history{}}
}

// Warn logs msg, which must be a constant, unless it was logged a moment ago.
func (l *Logger) Warn(msg string, args ...any) {
	now := clock.Now()
	l.mu.Lock()
	h := l.seen[msg]
	if now < h.quietUntil {
		h.suppressed++
		l.seen[msg] = h
		l.mu.Unlock()
		return
	}
	l.seen[msg] = history{quietUntil: now.Add(interval)}
	l.mu.Unlock()

	if h.suppressed > 0 {
		args = append(args, "suppressed", h.suppressed)
	}
	l.Logger.Warn(msg, args...)
}
