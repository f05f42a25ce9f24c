//go:build unix

package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Now reads the shared clock.
func Now() Time {
	var ts unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts); err != nil {
		panic(err) // Only an unknown clock fails.
	}
	return Time(ts.Nano())
}

// Share maps a file of n items into memory, creating it if need be. T must hold no pointers.
func Share[T any](path string, n int) (items []T, unmap func() error, err error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	size := n * int(unsafe.Sizeof(items[0]))
	if err := f.Truncate(int64(size)); err != nil {
		return nil, nil, err
	}
	data, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, nil, fmt.Errorf("map %s: %w", path, err)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[0])), n), func() error { return unix.Munmap(data) }, nil
}

// Log is a history that several processes append to. It is mapped into
// their memory, so what a process has recorded survives its being killed.
type Log struct {
	events []Event
	counts []logCounts
	notes  *os.File
	undo   []func() error
}

type logCounts struct{ events, operations atomic.Int64 }

// Open opens or creates the log in dir. Room that is not used costs no disk.
func Open(dir string, capacity int) (*Log, error) {
	events, unmapEvents, err := Share[Event](filepath.Join(dir, "events"), capacity)
	if err != nil {
		return nil, err
	}
	counts, unmapCounts, err := Share[logCounts](filepath.Join(dir, "counts"), 1)
	if err != nil {
		return nil, errors.Join(err, unmapEvents())
	}
	notes, err := os.OpenFile(filepath.Join(dir, "notes"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, errors.Join(err, unmapEvents(), unmapCounts())
	}
	return &Log{events, counts, notes, []func() error{unmapEvents, unmapCounts, notes.Close}}, nil
}

// Record appends an event.
func (l *Log) Record(e Event) {
	i := l.counts[0].events.Add(1) - 1
	if i >= int64(len(l.events)) {
		return // History reports it.
	}
	if e.Kind.isOperation() {
		l.counts[0].operations.Add(1)
	}
	kind := e.Kind
	e.Kind = 0
	l.events[i] = e
	atomic.StoreUint32((*uint32)(&l.events[i].Kind), uint32(kind)) // Last, so that half a record is none.
}

// Notef appends a note.
func (l *Log) Notef(format string, args ...any) {
	_ = json.NewEncoder(l.notes).Encode(Note{Now(), fmt.Sprintf(format, args...)}) // No verdict depends on a note.
}

// Operations returns how many reads, invalidations and Syncs have been recorded.
func (l *Log) Operations() int { return int(l.counts[0].operations.Load()) }

// History returns what was recorded. Call it once recording has ended, and use it before Close.
func (l *Log) History() (History, error) {
	n := int(l.counts[0].events.Load())
	if n > len(l.events) {
		return History{}, fmt.Errorf("the log has room for %d events, and was given %d", len(l.events), n)
	}
	h := History{Events: l.events[:n]}
	text, err := os.ReadFile(l.notes.Name())
	for line := range bytes.Lines(text) {
		var note Note
		if json.Unmarshal(line, &note) == nil {
			h.Notes = append(h.Notes, note)
		}
	}
	return h, err
}

// Close releases the log, and leaves its files.
func (l *Log) Close() (err error) {
	for _, undo := range l.undo {
		err = errors.Join(err, undo())
	}
	return err
}
