package value

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

// time writes a timestamp, or outside UTC [timestamp, offset, abbreviation, location].
func (e *encoder) time(addr unsafe.Pointer) {
	t := *(*time.Time)(addr)
	if t.Location() == time.UTC {
		e.out = msgp.AppendTimeExt(e.out, t)
		return
	}
	abbr, offset := t.Zone()
	e.out = msgp.AppendTimeExt(msgp.AppendArrayHeader(e.out, 4), t)
	e.out = msgp.AppendInt(e.out, offset)
	e.text(abbr)
	switch name := t.Location().String(); {
	case t.Location() == time.Local:
		e.text(localName) // its own name varies with how TZ is set
	case name == abbr && !isFixed(t):
		e.text(namedMark + name)
	default:
		e.text(name)
	}
}

const (
	localName = "Local"
	// namedMark tells a location such as CET, which has summer time, from a fixed zone of that name.
	namedMark = ":"
)

// isFixed reports whether time.FixedZone would make t's location.
func isFixed(t time.Time) bool {
	start, end := t.ZoneBounds()
	abbr, _ := t.Zone()
	return start.IsZero() && end.IsZero() && abbr == t.Location().String()
}

// locationForm writes a *time.Location by name. With no instant to give an
// offset, a name that the reader lacks is an error.
var locationForm = formOf("Location.String", marshalLocation, unmarshalLocation)

func marshalLocation(loc **time.Location) ([]byte, error) {
	switch *loc {
	case nil:
		return nil, nil
	case time.Local:
		return []byte(namedMark + localName), nil
	}
	if t := time.Unix(0, 0).In(*loc); *loc != time.UTC && isFixed(t) {
		name, offset := t.Zone()
		return fmt.Append(nil, offset, " ", name), nil
	}
	return []byte(namedMark + (*loc).String()), nil
}

func unmarshalLocation(loc **time.Location, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if name, ok := bytes.CutPrefix(data, []byte(namedMark)); ok {
		if *loc = zones.get(name, 0, false); *loc == nil {
			return errors.New("unknown location")
		}
		return nil
	}
	digits, name, _ := bytes.Cut(data, []byte(" "))
	offset, err := strconv.Atoi(string(digits))
	*loc = zones.get(name, offset, true)
	return err
}

func (d *decoder) time(addr unsafe.Pointer) bool {
	zoned := msgp.NextType(d.rest) == msgp.ArrayType
	if zoned && !d.array(4) {
		return false
	}
	t, ok := read(d, msgp.ReadTimeUTCBytes)
	if ok && zoned {
		offset, offsetOK := read(d, msgp.ReadIntBytes)
		abbr, abbrOK := d.raw()
		name, nameOK := d.raw()
		if ok = offsetOK && abbrOK && nameOK; ok {
			t = inZone(t, offset, abbr, name)
		}
	}
	*(*time.Time)(addr) = t
	return ok
}

// inZone puts t in the named location if that gives the writer's offset on this
// machine too, and otherwise in a fixed zone.
func inZone(t time.Time, offset int, abbr, name []byte) time.Time {
	loc := time.Local
	if string(name) != localName {
		loc = nil
		if string(name) != string(abbr) { // which is how a fixed zone looks
			loc = zones.get(bytes.TrimPrefix(name, []byte(namedMark)), 0, false)
		}
	}
	if loc != nil {
		if a, o := t.In(loc).Zone(); o == offset && a == string(abbr) {
			return t.In(loc)
		}
	}
	return t.In(zones.get(abbr, offset, true))
}

const (
	maxZones    = 4096
	maxZoneName = 64
)

// zoneCache lets decoded times share their zones, as the size estimate assumes.
type zoneCache struct {
	mu    sync.RWMutex // guards known
	known map[zoneKey]*time.Location
}

type zoneKey struct {
	name   string
	offset int
	fixed  bool
}

var zones zoneCache

// get returns a fixed zone, or else the named location or nil if there is none.
func (c *zoneCache) get(name []byte, offset int, fixed bool) *time.Location {
	c.mu.RLock()
	loc, ok := c.known[zoneKey{string(name), offset, fixed}]
	c.mu.RUnlock()
	if ok {
		return loc
	}
	if fixed {
		loc = time.FixedZone(string(name), offset)
	}
	if len(name) > maxZoneName {
		return loc
	}
	if !fixed {
		loc, _ = time.LoadLocation(string(name)) // nil is remembered too
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known == nil || len(c.known) >= maxZones {
		c.known = map[zoneKey]*time.Location{}
	}
	c.known[zoneKey{string(name), offset, fixed}] = loc
	return loc
}
