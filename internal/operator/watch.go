package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
)

// checkEvery is how often a watch proves its subscriptions, looks for new primaries, and retries.
const checkEvery = time.Second

// EventKind says what a watch has seen.
type EventKind string

// The kinds of event. Messages may have been missed between Lost and Reconnected, and before Joined.
const (
	KeyEvent     EventKind = "key"
	TagEvent     EventKind = "tag"
	ClearEvent   EventKind = "clear"
	UnknownEvent EventKind = "unknown" // a message that this release cannot read
	Listening    EventKind = "listening"
	Lost         EventKind = "lost"
	Reconnected  EventKind = "reconnected"
	Joined       EventKind = "joined" // a primary that was not one when the watch began
	Left         EventKind = "left"
)

// Event is an invalidation, or a change in what the watch can hear.
type Event struct {
	Time   time.Time `json:"time"`
	Kind   EventKind `json:"event"`
	Server string    `json:"server"`
	Cache  Text      `json:"cache,omitempty"`
	Key    string    `json:"key,omitempty"`
	Tag    *Text     `json:"tag,omitempty"`
	Origin Text      `json:"origin,omitempty"`
	Detail Text      `json:"detail,omitempty"`
}

type watch struct {
	names   format.Names
	caches  []string
	timeout time.Duration
	stop    context.CancelCauseFunc

	mu   sync.Mutex // is held while emit runs
	emit func(Event) error
}

// Watch passes emit the invalidations of the given caches, or of all, one at a time and from every primary.
// It returns when ctx ends, emit fails, or Redis refuses.
func (c *Conn) Watch(ctx context.Context, names format.Names, caches []string, emit func(Event) error) error {
	primaries, err := c.primaries(ctx)
	if err != nil {
		return err
	}
	var followers sync.WaitGroup
	defer followers.Wait()
	ctx, stop := context.WithCancelCause(ctx) // stops the followers
	defer stop(nil)
	w := &watch{names: names, caches: caches, timeout: c.timeout, stop: stop, emit: emit}

	following := map[*redis.Client]func(){}
	for greeting := Listening; ; greeting = Joined {
		for _, p := range primaries {
			if following[p.Client] == nil {
				ctx, cancel := context.WithCancel(ctx)
				following[p.Client] = func() {
					cancel()
					w.tell(p, Event{Kind: Left})
				}
				followers.Go(func() { w.follow(ctx, p, greeting) })
			}
		}
		for client, leave := range following {
			if !slices.ContainsFunc(primaries, func(p primary) bool { return p.Client == client }) {
				leave()
				delete(following, client)
			}
		}
		if !clock.Sleep(ctx, checkEvery) {
			return context.Cause(ctx)
		}
		if latest, err := c.primaries(ctx); err == nil { // The followers report an outage.
			primaries = latest
		}
	}
}

func (w *watch) tell(p primary, e Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	e.Time, e.Server = time.Now().UTC(), p.name
	if err := w.emit(e); err != nil {
		w.stop(err)
	}
}

func (w *watch) follow(ctx context.Context, p primary, greeting EventKind) {
	for reported := false; ; {
		err := w.listen(ctx, p, func() {
			w.tell(p, Event{Kind: greeting})
			reported = false
		})
		switch {
		case ctx.Err() != nil:
			return
		case forbidden(err) || redis.IsAuthError(err):
			w.stop(fmt.Errorf("cannot watch %s: %w", p.name, err))
			return
		case !reported:
			w.tell(p, Event{Kind: Lost, Detail: Text(err.Error())})
		}
		if reported, greeting = true, Reconnected; !clock.Sleep(ctx, checkEvery/4) {
			return
		}
	}
}

// listen serves one subscription until it fails. It is never left to go-redis to mend one, which would hide the gap.
func (w *watch) listen(ctx context.Context, p primary, subscribed func()) error {
	channel, err := p.channel(ctx, w.names)
	if err != nil {
		return err
	}
	server, err := p.identity(ctx)
	if err != nil {
		return err
	}
	var checker sync.WaitGroup
	defer checker.Wait()
	ctx, fail := context.WithCancelCause(ctx) // stops the checker
	defer fail(nil)
	sub := p.Subscribe(ctx, channel)
	checker.Go(func() {
		defer sub.Close() // ends the read
		for clock.Sleep(ctx, checkEvery) {
			// A subscription to a deposed primary stays open, and hears nothing.
			if now, err := p.identity(ctx); err != nil {
				fail(err)
			} else if now != server {
				fail(errors.New("another server is the primary now"))
			} else if err := sub.Subscribe(ctx, channel); err != nil { // As a PING, which the user may not have.
				fail(err)
			}
		}
	})
	for first := true; ; first = false {
		reply, err := sub.ReceiveTimeout(ctx, checkEvery+2*w.timeout)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
		if first {
			subscribed()
		}
		if m, ok := reply.(*redis.Message); ok {
			w.hear(p, m.Payload)
		}
	}
}

// identity changes when the client comes to reach another server. It is empty if the user may not ask.
func (p primary) identity(ctx context.Context) (string, error) {
	server, err := readInfo(ctx, p, "server")
	if forbidden(err) {
		err = nil
	}
	return server["run_id"], err
}

func (w *watch) hear(p primary, payload string) {
	m, ok := format.ParseMessage(payload)
	if ok && len(w.caches) > 0 && !slices.Contains(w.caches, m.Cache) {
		return
	}
	if !ok {
		m = format.Message{}
	}
	e := Event{Cache: Text(m.Cache), Origin: Text(m.Origin)}
	switch m.Verb {
	case format.VerbWake, format.VerbBegin, format.VerbEnd: // These invalidate nothing.
	case format.VerbDrop:
		for key := range strings.SplitSeq(m.Body, " ") {
			e.Kind, e.Key = KeyEvent, PrintKey(w.names.Entry(m.Cache, key))
			w.tell(p, e)
		}
	case format.VerbTags:
		for tag := range strings.SplitSeq(m.Body, " ") {
			e.Kind, e.Tag = TagEvent, new(Text(plainTag(tag)))
			w.tell(p, e)
		}
	case format.VerbClear:
		e.Kind = ClearEvent
		w.tell(p, e)
	default:
		e.Kind, e.Detail = UnknownEvent, Text(payload[:min(len(payload), 200)])
		w.tell(p, e)
	}
}
