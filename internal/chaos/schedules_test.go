//go:build unix

package chaos

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/larder/larder/internal/history"
	"github.com/larder/larder/internal/testserver"
)

const (
	user1    = "users:1"
	deletion = " drop "
	// pause gives a build that lacks a rule the time to go wrong. A sound build passes however long it is.
	pause = 100 * time.Millisecond
)

// TestSchedule plays the schedule that each rule in docs/design.md prevents, which chance seldom finds.
// "make mutants" shows that the checker objects to it once the rule is removed.
func TestSchedule(t *testing.T) {
	t.Parallel()
	for name, play := range schedules {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			if strings.HasPrefix(name, "7-") {
				s.maxLag = 300 * time.Millisecond
			}
			play(s, s.join(), s.join())
			if err := s.check().Err(); err != nil {
				t.Error(err)
			}
		})
	}
}

var schedules = map[string]func(s *scene, a, b *actor){
	"1-late-fill": func(_ *scene, a, b *actor) {
		load := a.startLoad(users, 1)
		b.change(users, 1)
		load.open()
		b.read(users, 1)
	},
	"2-read-during-delete": func(s *scene, a, b *actor) {
		b.read(users, 1)
		request := s.holdAt(&a.request, deletion)
		s.calls.Go(func() { a.change(users, 1) })
		request.await()
		a.read(users, 1)
		request.open()
		a.read(users, 1)
	},
	"3-earlier-flight": func(_ *scene, a, _ *actor) {
		load := a.startLoad(users, 1)
		a.change(users, 1)
		a.startRead(users, 1)
		load.open()
	},
	"3-late-reply": func(s *scene, a, b *actor) {
		b.read(users, 1)
		reply := s.holdAt(&a.reply, user1)
		a.startRead(users, 1)
		reply.await()
		b.change(users, 1)
		a.catchUp()
		reply.open()
		a.read(users, 1)
	},
	"4-copy-across-a-gap": func(_ *scene, a, b *actor) {
		a.read(users, 1)
		a.Deafen("")
		b.change(users, 1)
		a.reconnect()
		a.read(users, 1)
	},
	"5-flight-across-a-gap": func(_ *scene, a, b *actor) {
		load := a.startLoad(private, 1)
		a.Deafen("")
		b.change(private, 1)
		a.reconnect()
		load.open()
		a.read(private, 1)
	},
	"6-owed-delete": func(s *scene, a, b *actor) {
		b.read(users, 1)
		a.forbidDeletes()
		a.change(users, 1)
		a.read(users, 1)
		a.allowDeletes()
		s.must(a.deliver(s.ctx))
		b.catchUp()
		b.read(users, 1)
	},
	"6-late-reply": func(s *scene, a, b *actor) {
		a.forbidDeletes()
		a.change(users, 1)
		retry := s.holdAt(&a.reply, deletion)
		a.allowDeletes()
		retry.await()
		b.read(users, 1)
		a.forbidDeletes()
		ended, cancel := context.WithCancel(s.ctx)
		cancel()
		a.update(ended, users, 1)
		retry.open()
		time.Sleep(pause)
		a.read(users, 1)
	},
	"7-copy": func(s *scene, a, b *actor) {
		a.read(users, 1)
		a.Deafen("")
		b.change(users, 1)
		time.Sleep(s.maxLag)
		a.read(users, 1)
	},
	"7-flight": func(s *scene, a, b *actor) {
		load := a.startLoad(users, 1)
		a.Deafen("")
		b.change(users, 1)
		time.Sleep(s.maxLag)
		a.startRead(users, 1)
		load.open()
	},
	"8-stalled-claim": func(s *scene, a, b *actor) { stallLastRequest(s, a, b, a.startLoad(users, 1)) },
	"8-stalled-renewal": func(s *scene, a, b *actor) {
		load := a.startLoad(users, 1)
		sent := len(a.requests(user1))
		s.await("a renewal", func() bool { return len(a.requests(user1)) > sent })
		stallLastRequest(s, a, b, load)
	},
	"9-resent-set": func(s *scene, a, b *actor) {
		a.set(s.ctx, 1)
		fill := a.lastRequest("sessions:1")
		b.set(s.ctx, 1)
		s.resend(fill)
		s.join().read(sessions, 1)
	},
	"9-failed-set": func(s *scene, a, b *actor) {
		b.set(s.ctx, 1)
		a.forbidDeletes()
		a.set(s.ctx, 1)
		a.allowDeletes()
		s.must(a.deliver(s.ctx))
		b.catchUp()
		b.read(sessions, 1)
	},
	"10-part-behind": func(s *scene, a, b *actor) {
		a.read(items, 1)
		messages := s.holdAt(&a.messages, "")
		b.change(items, 1)
		a.read(pages, 1)
		messages.open()
		b.read(pages, 1)
	},
	"10-parents-hold-every-slot": func(s *scene, a, _ *actor) {
		parts := s.holdParts(a)
		for i := range uint32(cacheRules[items].MaxLoads) {
			a.startBatch(keyCount + i)
		}
		parts.open()
	},
	"10-batches-that-hold-each-others-parts": func(s *scene, a, b *actor) {
		parts := s.holdParts(a, b)
		a.startBatch(1, keyCount+2)
		b.startBatch(2, keyCount+1)
		a.startRead(items, 2)
		b.startRead(items, 1)
		parts.open()
	},
	"11-link-outlives-failover": func(s *scene, a, b *actor) {
		a.read(private, 1)
		promoted := testserver.Redis(s.t, "--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1")
		for _, p := range []*actor{a, b} {
			s.must(promoted.Client().Do(s.ctx, "ACL", "SETUSER", p.user, "on", "nopass", "~*", "&*", "+@all").Err())
			p.moveCommands(promoted.Addr)
		}
		b.reconnect()
		b.change(private, 1)
		// The old primary passes on what is published from now on, heartbeats included.
		host, port, _ := net.SplitHostPort(promoted.Addr)
		s.do("REPLICAOF", host, port)
		s.await("replication", func() bool { return promoted.Client().Wait(s.ctx, 1, pause).Val() == 1 })
		a.catchUp()
		a.read(private, 1)
	},
	"12-old-snapshot": func(s *scene, a, b *actor) {
		a.read(users, 1)
		s.do("SAVE")
		b.change(users, 1)
		s.must(b.close()) // It would repeat its recent invalidations.
		s.server.Stop()
		s.server.Start()
		s.join().read(users, 1)
	},
	"12-tag-check-after-a-restart": func(s *scene, a, b *actor) {
		b.read(items, 1)
		s.do("SAVE")
		a.invalidateTag(s.ctx, firstTag)
		s.must(b.close()) // Its next read would begin a new era.
		check := s.holdAt(&a.request, "#tag:")
		a.startRead(items, 1)
		check.await()
		a.Deafen("") // Or it might hear of the restart first, and repeat its invalidation.
		s.server.Stop()
		s.server.Start()
		s.do("ACL", "SETUSER", a.user, "on", "nopass", "~*", "&*", "+@all")
		check.open()
	},
	"13-tag-known-late": func(s *scene, a, b *actor) {
		load := a.startLoad(items, 1)
		b.invalidateTag(s.ctx, firstTag)
		load.open()
		b.read(items, 1)
	},
	"13-late-caller": func(s *scene, a, _ *actor) {
		load := a.startLoad(items, 1)
		a.invalidateTag(s.ctx, firstTag)
		a.startRead(items, 1)
		load.open()
	},
	"13-evicted-record": func(s *scene, a, b *actor) {
		a.read(items, 1)
		b.invalidateTag(s.ctx, firstTag)
		for _, record := range s.do("KEYS", "*#tag:*").([]any) {
			s.do("DEL", record)
		}
		b.read(items, 1)
	},
	"13-absence": func(s *scene, a, b *actor) {
		for exists(items, a.write(items, 1)) {
			continue
		}
		a.read(items, 1)
		b.invalidateTag(s.ctx, firstTag)
		b.read(items, 1)
	},
	"14-shared-error": func(s *scene, a, b *actor) {
		calm := a.begin(history.Calm, herds, 0)
		load := a.startLoad(herds, 1)
		load.err = errSource
		b.startRead(herds, 1)
		s.await("the waiter", func() bool { return b.caches[herds].Stats().LeaseWaits > 0 })
		time.Sleep(pause)
		load.open()
		if history.Now() < calm.Start.Add(leaseLife) {
			a.end(calm, history.OK)
		}
	},
	"14-batches-that-read-their-own-key": func(s *scene, a, _ *actor) {
		parts := s.holdParts(a)
		for range 3 {
			a.startBatch(1, keyCount+1)
			a.invalidateWithWhole(s.ctx, 1)
		}
		parts.open()
	},
	"14-three-loads": func(s *scene, a, _ *actor) {
		load := s.newGate()
		for range 4 {
			s.loads <- load
			a.startRead(private, 1)
			time.Sleep(pause / 4)
			a.change(private, 1)
		}
		load.open()
	},
}

// firstTag is the tag of item 1 before any write.
var firstTag = newValue(items, 1, 0, 0).Tag

// stallLastRequest has a copy of a's last request about its lease arrive after an invalidation.
func stallLastRequest(s *scene, a, b *actor, load *gate) {
	request := a.lastRequest(user1)
	b.change(users, 1)
	s.resend(request)
	load.open()
	b.peek(s.ctx, users, 1)
}
