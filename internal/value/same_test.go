package value

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"math/big"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"testing"
	"time"
)

// These values could each come back changed, with no error, if walked naively.

func zone(t *testing.T, name string) *time.Location {
	t.Helper()
	loc, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return loc
}

// redisRow has the marshaler that go-redis asks for, and needs it for its lock.
type redisRow[T any] struct {
	mu     sync.Mutex
	tenant string
	Data   T
	Err    error `json:"-"`
}

func (r *redisRow[T]) MarshalBinary() ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return json.Marshal(r)
}

func (r *redisRow[T]) UnmarshalBinary(b []byte) error { return json.Unmarshal(b, r) }

// redisList is the same for a type that is not a struct.
type redisList []item

type item struct {
	Name string
	Cost int    `json:"-"`
	Hook func() `json:"-"`
}

func (l redisList) MarshalBinary() ([]byte, error)  { return json.Marshal(l) }
func (l *redisList) UnmarshalBinary(b []byte) error { return json.Unmarshal(b, l) }

func TestMarshalerMayLoseNothing(t *testing.T) {
	stored(t, &redisRow[map[string][]item]{Data: map[string][]item{"a": {{Name: "b"}}}})
	stored(t, &redisRow[*big.Int]{Data: big.NewInt(0)})
	stored(t, &redisRow[time.Time]{Data: noon})
	stored(t, redisList{{Name: "a"}})

	wantError(t, errOf(encode(&redisRow[int]{Err: io.EOF})), ".Err", "loses")
	wantError(t, errOf(encode(&redisRow[int]{tenant: "SECRET"})), ".tenant", "loses")
	wantError(t, errOf(encode(&redisRow[[]item]{Data: []item{{Cost: 1}}})), ".Data[...].Cost", "loses")
	wantError(t, errOf(encode(&redisRow[map[string]item]{Data: map[string]item{"SECRET": {Hook: func() {}}}})), ".Data[...].Hook")
	wantError(t, errOf(encode(&redisRow[any]{Data: 1})), ".Data", "loses")
	wantError(t, errOf(encode(redisList{{Cost: 1}})), "redisList[...].Cost", "loses")
}

func TestMapKeysStillMatch(t *testing.T) {
	type day struct{ At time.Time }
	keeps(t, map[time.Time]int{noon: 1, noon.Local(): 2, {}: 3})
	keeps(t, map[netip.Addr]int{netip.MustParseAddr("fe80::1%eth0"): 1})
	keeps(t, map[color]int{red: 1})
	keeps(t, map[*int]int{nil: 1})

	tokyo := map[day]int{{noon.In(zone(t, "Asia/Tokyo"))}: 1}
	if !maps.Equal(copied(t, tokyo), tokyo) {
		t.Error("a copy changed a key's zone")
	}
	wantError(t, errOf(encode(tokyo)), "[key]", "UTC")
	wantError(t, errOf(encode(map[any]int{time.Now(): 1})), "[key]")
	byPointer := map[*variant]int{{ID: 1}: 1}
	wantError(t, errOf(encode(byPointer)), "[key]")
	wantError(t, errOf(copyOf(byPointer)), "[key]")
}

func TestZoneNamedLikeItsAbbreviation(t *testing.T) {
	winter := noon.AddDate(0, 6, 0)
	for _, loc := range []*time.Location{zone(t, "CET"), time.FixedZone("CET", 3600)} {
		v := winter.In(loc)
		if got, want := stored(t, v).AddDate(0, 6, 0).String(), v.AddDate(0, 6, 0).String(); got != want {
			t.Errorf("half a year on it is %s, want %s", got, want)
		}
	}
}

func TestLocations(t *testing.T) {
	type user struct{ Zone *time.Location }
	for _, loc := range []*time.Location{nil, time.UTC, time.Local} {
		if got := stored(t, user{loc}).Zone; got != loc {
			t.Errorf("%v became %v", loc, got)
		}
	}
	for _, loc := range []*time.Location{zone(t, "Europe/Berlin"), zone(t, "CET"), time.FixedZone("X", 60)} {
		got := stored(t, user{loc}).Zone
		if got.String() != loc.String() || noon.In(got).String() != noon.In(loc).String() {
			t.Errorf("%v became %v", loc, got)
		}
	}
	data, _ := encode(user{zone(t, "Europe/Berlin")})
	wantError(t, errOf(decode[user](bytes.Replace(data, []byte("Berlin"), []byte("Nosuch"), 1))), ".Zone")
}

func TestCopyKeepsWrappedSentinels(t *testing.T) {
	wrapped := fmt.Errorf("no stock: %w", io.EOF)
	for _, sentinel := range []error{wrapped, fmt.Errorf("%w, %w", wrapped, io.EOF), errors.Join(wrapped, io.EOF)} {
		if !errors.Is(copied(t, fmt.Errorf("load: %w", sentinel)), sentinel) {
			t.Errorf("lost %T", sentinel)
		}
	}
	inner := &fs.PathError{Path: "a", Err: io.EOF}
	got, ok := errors.AsType[*fs.PathError](copied(t, errors.Join(fmt.Errorf("load: %w", inner))))
	if !ok || got == inner {
		t.Error("the copy shares an error that a caller can change")
	}
}

// A slog.Value holds a string as a pointer to its first byte.
func TestCopyRefusesSlogValues(t *testing.T) {
	wantError(t, errOf(copyOf([]slog.Attr{slog.String("a", "SECRET")})), ".Value")
}

// smallInt has the shape of apd.BigInt, which marks a negative number by a pointer's identity.
type smallInt struct {
	sign *big.Int
	abs  int
}

var negative = new(big.Int)

func (s smallInt) MarshalText() ([]byte, error) {
	return fmt.Append(nil, s.sign == negative, s.abs), nil
}

func (s *smallInt) UnmarshalText(b []byte) error {
	var minus bool
	_, err := fmt.Sscan(string(b), &minus, &s.abs)
	if minus {
		s.sign = negative
	}
	return err
}

func TestBigIntAsAMarker(t *testing.T) {
	if v := (smallInt{negative, 5}); stored(t, v) != v || copied(t, v) != v {
		t.Error("lost the sign")
	}
	keeps(t, smallInt{big.NewInt(7), 0}, smallInt{})
}

func TestServiceTypes(t *testing.T) {
	buf := bytes.NewBufferString("read, unread")
	buf.Next(6)
	keeps(t, buf)
	keeps(t, http.Header{"Accept": {"a", "b"}, "Empty": nil})
	keeps(t, net.IPNet{IP: net.IP{10, 0, 0, 0}, Mask: net.CIDRMask(8, 32)})
}

func BenchmarkBigInt(b *testing.B) {
	for _, size := range []uint{64 << 10, 1 << 20} {
		n := new(big.Int).Lsh(big.NewInt(12345), 8*size)
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				stored(b, n)
			}
		})
	}
}
