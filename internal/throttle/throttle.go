// Package throttle keeps a repeating failure from flooding the log.
package throttle

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/larder/larder/internal/clock"
)

const interval = 10 * time.Second

// Logger writes each distinct message at most once per interval.
type Logger struct {
	log *slog.Logger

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
	return &Logger{log: log.With(args...), seen: map[string]history{}}
}

// Warn logs msg, which must come from a fixed set, unless it was logged a moment ago.
func (l *Logger) Warn(msg string, args ...any) { l.write(slog.LevelWarn, msg, args) }

// Info is Warn for good news.
func (l *Logger) Info(msg string, args ...any) { l.write(slog.LevelInfo, msg, args) }

func (l *Logger) write(level slog.Level, msg string, args []any) {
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
	l.log.Log(context.Background(), level, msg, args...)
}
