package value

import (
	"bytes"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/big"
	"net/netip"
	"net/url"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unique"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
	"google.golang.org/protobuf/types/known/structpb"
)

func golden[V any](t *testing.T, v V, want string) {
	t.Helper()
	data, err := encode(v)
	if got := hex.EncodeToString(data); err != nil || got != strings.ReplaceAll(want, " ", "") {
		t.Errorf("%T is %s, %v; want %s", v, got, err, want)
	}
}

// A change to any of these needs a new Codec.Name.
func TestWireFormat(t *testing.T) {
	golden(t, variant{-1, "a", 300}, "83 a24944 ff a5436f6c6f72 a161 a543656e7473 cd012c")
	golden(t, []string{"\xff"}, "91 c401ff")
	golden(t, [][]byte{nil, {}}, "92 c0 c400")
	golden(t, [2]byte{1, 2}, "c4020102")
	golden(t, []**bool{nil, new(*bool), new(new(true))}, "93 c0 91c0 91c3")
	golden(t, map[int]float32{1: 1}, "81 01 ca3f800000")
	golden(t, complex64(1), "92 ca3f800000 ca00000000")
	golden(t, time.Unix(1, 0).UTC(), "d6ff00000001")
	golden(t, time.Unix(1, 0).In(time.FixedZone("X", 60)), "94 d6ff00000001 3c a158 a158")
	golden(t, []any{"a", 1.0, 1, nil}, "94 a161 cb3ff0000000000000 92c70301696e7401 c0")
	golden(t, netip.IPv6Loopback(), "a33a3a31")
	golden(t, big.NewInt(-258), "c403 03 0102")
	golden(t, time.UTC, "c404 3a555443")
	golden(t, &locked{text: "a"}, "c40161")
}

func TestTypesRefusedUpFront(t *testing.T) {
	type attr struct{ Fn func() }
	type Product struct{ Attrs map[string]attr }
	wantError(t, errOf(NewCodec[*Product]()), "Product.Attrs[...].Fn: func() is a func",
		"MarshalBinary", "Options.Codec", "LocalOnly")
	wantError(t, errOf(Copier[Product]()), "Product.Attrs[...].Fn", "Options.ShareValues", "Options.Clone")

	refused[struct{ C chan int }](t, ".C", "chan")
	refused[struct{ P unsafe.Pointer }](t, ".P")
	refused[*struct{ sync.RWMutex }](t, ".RWMutex", "lock")
	refused[[]*atomic.Int64](t, "synchronization")
	refused[map[chan int]int](t, "[key]")
	refused[*strings.Builder](t, "own address")
	// Its MarshalBinary is the time's, and would drop the rest.
	refused[struct {
		time.Time
		Done chan int
	}](t, ".Done")

	wantError(t, errOf(NewCodec[struct{ S fmt.Stringer }]()), ".S", "interface")
	wantError(t, errOf(NewCodec[struct{ H unique.Handle[string] }]()), ".H")
	wantError(t, errOf(NewCodec[struct{ M *structpb.Value }]()), ".M", "larderproto")
	wantError(t, errOf(Copier[*struct{ M structpb.Value }]()), ".M", "larderproto")
	wantError(t, errOf(Copier[*locked]()), "locked.mu")
}

func refused[V any](t *testing.T, parts ...string) {
	t.Helper()
	wantError(t, errOf(NewCodec[V]()), parts...)
	wantError(t, errOf(Copier[V]()), parts...)
}

func chain(length int) (head *node) {
	for range length {
		head = &node{Next: head}
	}
	return head
}

func TestValuesRefused(t *testing.T) {
	type row struct{ Attrs map[string]any }
	wantError(t, errOf(encode(row{map[string]any{"SECRET": variant{Color: "SECRET"}}})), "row.Attrs[...]: value.variant")
	wantError(t, errOf(encode[any](time.January)), "time.Month")
	wantError(t, errOf(encode(viaJSON{variant{}})), "viaJSON.Any")
	wantError(t, errOf(encode(&locked{text: "SECRET"})), "MarshalBinary")
	wantError(t, errOf(encode(&locked{Note: "SECRET"})), "locked.Note", "loses")
	own := &locked{}
	own.Parent = own
	wantError(t, errOf(encode(own)), "locked.Parent", "loses")

	ring := &node{}
	ring.Kids = []*node{{Next: ring}}
	wantError(t, errOf(encode(ring)), "node.Kids[...].Next", "refers back")
	loop := map[string]any{}
	loop["SECRET"] = loop
	wantError(t, errOf(encode(loop)), "refers back")

	stored(t, chain(maxDepth))
	wantError(t, errOf(encode(chain(maxDepth+1))), "node.Next", "10000 levels")
}

// doubling has n+1 nodes, and 2^n paths through them.
func doubling(n int) *node {
	top := &node{}
	for range n {
		top = &node{Kids: []*node{top, top}}
	}
	return top
}

func TestSharedDataIsRepeatedUpToALimit(t *testing.T) {
	keeps(t, doubling(10))
	e := encoder{limit: 1 << 16}
	top := doubling(100)
	if f := e.value(planFor(reflect.TypeOf(top)), unsafe.Pointer(&top)); f == nil || !strings.Contains(f.why, "256 MiB") {
		t.Errorf("fault = %v", f)
	}
}

func TestBadData(t *testing.T) {
	data, _ := encode(genMixed(1).Example(3))
	for n := range data {
		if _, err := decode[mixed](bytes.Clone(data[:n])); err == nil {
			t.Fatalf("decoded the first %d of %d bytes", n, len(data))
		}
	}
	wantError(t, errOf(decode[mixed](append(data, 0))), "more bytes follow")
	wantError(t, errOf(decode[int8]([]byte{0xcc, 200})), "int8")
	wantError(t, errOf(decode[uint8]([]byte{0xff})), "uint8")
	wantError(t, errOf(decode[[2]byte]([]byte{0xc4, 1, 0})), "[2]uint8")
	wantError(t, errOf(decode[color]([]byte("\xa6SECRET"))), "color")
	wantError(t, errOf(decode[struct{ A int }]([]byte("\x81\xa1B\x01"))), ".A", "missing")
	wantError(t, errOf(decode[map[any]int]([]byte{0x81, 0x90, 1})), "[key]")
	wantError(t, errOf(decode[any](bytes.Repeat([]byte{0x91}, 1<<16))), "levels")
}

func TestHeadersCannotClaimMoreThanTheInput(t *testing.T) {
	var nested []byte
	for range 2000 {
		nested = msgp.AppendArrayHeader(nested, 50_000)
	}
	nested = append(nested, make([]byte, 50_000)...)
	for _, data := range [][]byte{nested, msgp.AppendArrayHeader(nil, 1<<28), msgp.AppendMapHeader(nil, 1<<24)} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := decode[any](data)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || used > 4<<20 {
			t.Errorf("%d bytes of input allocated %d, with error %v", len(data), used, err)
		}
	}
}

func TestSmallFieldsDoNotPinTheInput(t *testing.T) {
	want := []any{sampleProduct().Description, repeat("a", 100), map[string]any{"k": "v"}, []byte("b"), "last"}
	data, _ := encode(want)
	got, err := decode[[]any](data)
	clear(data)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzDecode(f *testing.F) {
	for seed := range 8 {
		v := genMixed(1).Example(seed)
		v.When = new(noon.In(time.FixedZone("X", seed)))
		whole, _ := encode(v)
		part, _ := encode(v.Any)
		f.Add(whole)
		f.Add(part)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		survives[mixed](t, data)
		survives[any](t, data)
		survives[map[any]*color](t, data)
	})
}

func TestCorruptedData(t *testing.T) {
	type row struct {
		Mixed mixed
		Zone  *time.Location
		Rat   *big.Rat
		Float *big.Float
		ByDay map[time.Time]netip.Addr
	}
	data, err := encode(row{
		mixed{Any: []any{1, noon}, Big: big.NewInt(9), When: new(noon.In(time.FixedZone("X", 60)))},
		time.FixedZone("Y", 1), big.NewRat(1, 3), big.NewFloat(1.5), map[time.Time]netip.Addr{noon: netip.IPv6Loopback()},
	})
	if err != nil {
		t.Fatal(err)
	}
	for i := range data {
		for _, b := range []byte{0, 1, 0x7f, 0x80, 0x91, 0xa1, 0xc0, 0xc4, 0xc6, 0xc7, 0xcf, 0xdb, 0xdd, 0xdf, 0xff} {
			bad := bytes.Clone(data)
			bad[i] = b
			survives[row](t, bad)
		}
	}
}

// survives checks that whatever decodes is a value that the rest of the package can handle.
func survives[V any](t *testing.T, data []byte) {
	if v, err := decode[V](bytes.Clone(data)); err == nil {
		sizeOf(stored(t, copied(t, v)))
	}
}

func fingerprintsDiffer(t *testing.T, prints ...string) {
	t.Helper()
	seen := map[string]int{}
	for i, p := range prints {
		if j, ok := seen[p]; ok {
			t.Errorf("types %d and %d share the fingerprint %s", j, i, p)
		}
		seen[p] = i
	}
}

func TestFingerprint(t *testing.T) {
	fingerprintsDiffer(t,
		Fingerprint[struct{ A, B int }](), Fingerprint[struct{ B, A int }](), Fingerprint[struct{ A, C int }](),
		Fingerprint[struct{ A, B int64 }](), Fingerprint[struct{ A, B *int }](), Fingerprint[struct{ A int }](),
		Fingerprint[struct {
			A int `json:"a"`
		}](),
		Fingerprint[struct{ variant }](), Fingerprint[struct{ variant variant }](),
		Fingerprint[[]struct{ A int8 }](), Fingerprint[[]struct{ A uint8 }](), Fingerprint[[2]int](), Fingerprint[[3]int](),
		Fingerprint[map[int]string](), Fingerprint[map[string]int](), Fingerprint[int64](), Fingerprint[time.Duration](),
		Fingerprint[node](), Fingerprint[any](), Fingerprint[func()](), Fingerprint[chan int](), Fingerprint[*structpb.Value](),
	)
	// A change here empties every user's Redis tier on upgrade.
	if got, want := Fingerprint[product](), "14473e3af392fcb2"; got != want {
		t.Errorf("fingerprint = %s, want %s", got, want)
	}
}

// If a Go release changes one of these, upgrading Go empties the Redis tier of each cache that holds the type.
func TestFingerprintsDoNotDependOnTheGoRelease(t *testing.T) {
	for _, c := range []struct{ name, got, want string }{
		{"json.RawMessage", Fingerprint[json.RawMessage](), "6fc6e8a7ccf69c28"},
		{"json.RawMessage, embedded", Fingerprint[struct{ json.RawMessage }](), "c00e6fe159289ea4"},
		{"json.RawMessage, as a type argument", Fingerprint[sql.Null[json.RawMessage]](), "877e24e9afac041e"},
		{"json.Number", Fingerprint[json.Number](), "65c2bffcdfc94f29"},
		{"url.URL", Fingerprint[url.URL](), "dda359093fd3b26e"},
		{"netip.Addr", Fingerprint[netip.Addr](), "a550e2130d30f7d5"},
		{"netip.Prefix", Fingerprint[netip.Prefix](), "c7baa1b50d5a127c"},
		{"netip.AddrPort", Fingerprint[netip.AddrPort](), "975c7c2462a73079"},
		{"big.Int", Fingerprint[big.Int](), "dbcb9fb20d1ad7da"},
		{"big.Rat", Fingerprint[big.Rat](), "688a89471beeee2a"},
		{"big.Float", Fingerprint[big.Float](), "988d87d852af75ec"},
		{"time.Time", Fingerprint[time.Time](), "27ead87190149bca"},
		{"*time.Location", Fingerprint[*time.Location](), "0c1576e56a596f33"},
		{"sql.NullTime", Fingerprint[sql.NullTime](), "73abf0466732684c"},
		{"sql.NullString", Fingerprint[sql.NullString](), "7c1002e220963dd9"},
	} {
		if c.got != c.want {
			t.Errorf("%s: fingerprint = %s, want %s", c.name, c.got, c.want)
		}
	}
}
