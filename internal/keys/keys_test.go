package keys

import (
	"database/sql"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"pgregory.net/rapid"
)

func codec[K comparable](t *testing.T) *Codec[K] {
	t.Helper()
	c, err := New[K]()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantText[K comparable](t *testing.T, key K, want string) {
	t.Helper()
	c := codec[K](t)
	text, err := c.Encode(key)
	if err != nil || text != want {
		t.Fatalf("Encode(%v) = %q, %v; want %q", key, text, err, want)
	}
	if text, err := EncodeAny(key); err != nil || text != want {
		t.Fatalf("EncodeAny(%v) = %q, %v; want %q", key, text, err, want)
	}
	if back, err := c.Decode(text); err != nil || back != key {
		t.Fatalf("Decode(%q) = %v, %v; want %v", text, back, err, key)
	}
}

func TestEncoding(t *testing.T) {
	type tenantKey struct {
		Tenant string
		ID     int64
	}
	type embedding struct {
		uuid.UUID
		tenant string
	}
	const idText = "6ba7b810-9dad-11d1-80b4-00c04fd430c8"
	id := uuid.MustParse(idText)

	wantText(t, -42, "-42")
	wantText(t, ^uint64(0), "18446744073709551615")
	wantText(t, "", "")
	wantText(t, "é a:b%{c}\n\xff+", "é%20a%3Ab%25%7Bc%7D%0A\xff+")
	wantText(t, id, idText)
	wantText(t, [16]byte(id), idText)
	wantText(t, [2]byte{1, 255}, "01ff")
	wantText(t, netip.MustParseAddr("::1"), "%3A%3A1")
	wantText(t, time.Date(2020, 1, 2, 0, 0, 0, 0, time.UTC), "2020-01-02T00%3A00%3A00Z")
	wantText(t, tenantKey{"acme", 42}, "acme:42")
	wantText(t, embedding{id, "acme"}, idText+":acme")
	wantText(t, struct {
		tenantKey
		draft bool
	}{tenantKey{"a", 1}, true}, "a:1:true")
	wantText(t, struct{}{}, "")
	wantText(t, pgtype.UUID{Bytes: id, Valid: true}, idText)
	wantText(t, struct {
		Tenant pgtype.Text
		ID     sql.NullInt64
	}{pgtype.Text{String: "acme", Valid: true}, sql.NullInt64{Int64: 42, Valid: true}}, "acme:42")
	if err := codec[sql.NullInt64](t).Check(sql.NullInt64{}); err == nil || !strings.Contains(err.Error(), "Int64 is NULL") {
		t.Fatalf("error = %v", err)
	}
}

func TestDistinctKeysHaveDistinctText(t *testing.T) {
	type key struct{ A, B string }
	c := codec[key](t)
	part := rapid.Map(rapid.SliceOf(rapid.SampledFrom([]byte(":%3A {}\x00\xffa"))), func(b []byte) string { return string(b) })
	for seed := range 500 {
		k := key{part.Example(2 * seed), part.Example(2*seed + 1)}
		text, err := c.Encode(k)
		if back, _ := c.Decode(text); err != nil || back != k || strings.ContainsAny(text, " {}") {
			t.Fatalf("%q became %q and then %q: %v", k, text, back, err)
		}
	}
}

func TestKeyThatDoesNotDecodeToItselfIsAnError(t *testing.T) {
	if err := codec[time.Time](t).Check(time.Now()); err == nil || !strings.Contains(err.Error(), "decode to itself") {
		t.Fatalf("error = %v", err)
	}
}

func TestLimitCoversAllPartsTogether(t *testing.T) {
	type key struct {
		A string
		N int
	}
	c := codec[key](t)
	for n, fits := range map[int]bool{9: true, 10: false} {
		if err := c.Check(key{strings.Repeat(":", MaxLen-1), n}); (err == nil) != fits {
			t.Errorf("N = %d: error = %v", n, err)
		}
	}
}

func TestUnfitTypeIsNamed(t *testing.T) {
	_, err := New[struct{ Owner struct{ ID *int } }]()
	if err == nil || !strings.Contains(err.Error(), "field Owner.ID (*int)") {
		t.Fatalf("error = %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	type key struct {
		S  string
		N  int8
		B  [2]byte
		IP netip.Addr
	}
	c, _ := New[key]()
	f.Add("a%3A:-3:01ff:127.0.0.1")
	f.Fuzz(func(t *testing.T, text string) {
		k, err := c.Decode(text)
		if err != nil || len(text) > MaxLen/2 {
			return
		}
		if _, err := c.Encode(k); err != nil {
			t.Fatalf("%q decodes to %v, which does not encode: %v", text, k, err)
		}
	})
}
