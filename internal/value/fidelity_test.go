package value

import (
	"database/sql"
	"encoding/json"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"pgregory.net/rapid"
)

var noon = time.Date(2026, 7, 1, 12, 0, 0, 123456789, time.UTC)

func TestPlainData(t *testing.T) {
	keeps(t, sampleProduct(), product{})
	keeps(t, "", "héllo", "\xff\x00\xfe")
	keeps[int8](t, math.MinInt8, math.MaxInt8)
	keeps[int64](t, math.MinInt64, math.MaxInt64)
	keeps[uint64](t, 0, math.MaxUint64)
	keeps(t, complex(1, -2))
	keeps(t, []byte(nil), []byte{}, []byte{0}, make([]byte, 70000))
	keeps(t, [][]int{nil, {}, {1}}, nil)
	keeps(t, []struct{}{{}, {}})
	keeps(t, [2][0]byte{})
	keeps(t, [2][]string{{"a"}})
	keeps(t, map[string]string(nil), map[string]string{}, map[string]string{"\xff": ""})
	keeps(t, map[variant][]int{{1, "a", 2}: nil, {}: {}, {ID: 2}: {3}})
	keeps(t, map[int]struct{}{1: {}})
	keeps(t, map[any]any{1: "a", "b": nil, int8(1): 2.0})
	keeps[**int](t, nil, new(*int), new(new(0)))
	keeps[*[]int](t, nil, new([]int), &[]int{})
	keeps[*any](t, nil, new(any), new(any(1)))
	keeps(t, &node{N: 1, Kids: []*node{nil, {Next: &node{}}}})
}

func TestFloatBits(t *testing.T) {
	for _, bits := range []uint64{1 << 63, 0x7ff8000000000123, 0x7ff0000000000000, 1} {
		if got := math.Float64bits(stored(t, math.Float64frombits(bits))); got != bits {
			t.Errorf("%#x became %#x", bits, got)
		}
	}
	if got := math.Float32bits(stored(t, math.Float32frombits(0x7fa00001))); got != 0x7fa00001 {
		t.Errorf("a signaling NaN became %#x", got)
	}
	m := map[float64]int{}
	m[math.NaN()], m[math.NaN()] = 1, 2
	if len(stored(t, m)) != 2 || len(copied(t, m)) != 2 {
		t.Error("lost a NaN key")
	}
}

func TestFieldsWhateverTheirTagsAndMethods(t *testing.T) {
	type base struct{ ID, hidden int }
	type row struct {
		base
		*variant
		ID       string `json:"-" msgpack:"-"`
		Password masked
		_        [0]func()
	}
	keeps(t, row{base: base{1, 2}, variant: &variant{ID: 3}, ID: "4", Password: masked{new("hunter2")}}, row{})
	type stamped struct {
		time.Time
		By string
	}
	type named struct {
		uuid.UUID
		Name *string
	}
	keeps(t, stamped{noon, "ann"})
	keeps(t, named{uuid.UUID{9}, new("bo")})
	keeps(t, viaJSON{int64(1)})
}

func TestOwnMarshalerWhereStructureCannotServe(t *testing.T) {
	if stored(t, red) != red || copied(t, red) != red || stored(t, color{}) != (color{}) {
		t.Error("an enumeration lost its identity")
	}
	if got := stored(t, []*locked{{text: "a"}}); got[0].text != "a" {
		t.Errorf("text = %q", got[0].text)
	}
	keeps(t, envelope{variant{ID: 1}}, envelope{1})
}

func TestTimes(t *testing.T) {
	type date time.Time
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for _, v := range []time.Time{
		{}, noon, noon.Local(), time.Unix(0, 0).UTC(), time.Unix(-1, 1).UTC(), time.Unix(1<<34, 0).UTC(),
		noon.AddDate(290000, 0, 0), noon.AddDate(-290000, 0, 0),
	} {
		if got := stored(t, v); got != v {
			t.Errorf("%v became %v", v, got)
		}
		keeps(t, date(v))
	}
	for _, v := range []time.Time{
		time.Now(), noon.In(berlin), noon.In(time.FixedZone("", -1)), noon.In(time.FixedZone("UTC", 0)),
		noon.In(time.FixedZone("Local", 20*3600+7)), time.Time{}.In(berlin),
	} {
		got := stored(t, v)
		// Half a year on, a zone with summer time differs from a fixed one.
		for _, months := range []int{0, 6} {
			if a, b := got.AddDate(0, months, 0).String(), v.AddDate(0, months, 0).String(); a != b {
				t.Errorf("%v became %v", b, a)
			}
		}
	}
	if got := inZone(noon, 3600, []byte("XT"), []byte("No/Such")).Format("15:04 MST"); got != "13:00 XT" {
		t.Errorf("in a location that this machine lacks: %s", got)
	}
}

func TestAny(t *testing.T) {
	values := []any{
		nil, true, "s", "\xff", 1.5, float32(1.5), 1, int8(1), int16(1), int32(1), int64(1),
		uint(1), uint8(1), uint16(1), uint32(1), uint64(1), []byte{1}, []byte(nil), noon, noon.Local(), time.Second,
		json.Number("1e3"), json.RawMessage(`{}`), []string{"a"}, []string(nil), []int64{}, [16]byte{1},
		[]any(nil), []any{}, []any{noon, 1}, map[string]any(nil), map[string]any{"a": map[string]any{}},
		map[string]string{"a": "b"}, map[string][]string{"a": nil}, []map[string]any{nil}, new("p"), (*int)(nil),
		netip.MustParsePrefix("10.0.0.0/8"),
	}
	keeps(t, values...)
	keeps(t, values)
}

func TestLibraryTypes(t *testing.T) {
	keeps(t, uuid.NullUUID{UUID: uuid.UUID{1}, Valid: true})
	keeps(t, netip.Addr{}, netip.MustParseAddr("1.2.3.4"), netip.MustParseAddr("::ffff:1.2.3.4"), netip.MustParseAddr("fe80::1%eth0"))
	keeps(t, netip.Prefix{}, netip.MustParsePrefix("10.1.2.3/8"), netip.PrefixFrom(netip.IPv6Loopback(), 999))
	keeps(t, netip.MustParseAddrPort("[::1]:80"))
	keeps(t, net.IP{1, 2, 3, 4}, net.ParseIP("1.2.3.4"))
	keeps(t, nil, big.NewInt(-5), new(big.Int).Lsh(big.NewInt(1), 300))
	keeps(t, big.NewRat(-1, 3))
	third := new(big.Float).SetPrec(200).SetMode(big.ToZero).SetRat(big.NewRat(1, 3))
	if got := stored(t, third); got.Cmp(third) != 0 || got.Prec() != 200 || got.Mode() != big.ToZero {
		t.Errorf("%v became %v", third, got)
	}
	keeps(t, &url.URL{Scheme: "https", User: url.UserPassword("u", ""), Host: "h", Path: "/a/b", RawPath: "/a%2Fb"})
	keeps(t, sql.NullString{String: "set but invalid"})
	keeps(t, sql.NullTime{Time: noon, Valid: true})
	keeps(t, sql.Null[[]byte]{V: []byte{}, Valid: true})
	keeps(t, json.RawMessage(nil), json.RawMessage(` { "a" : 1 } `), json.RawMessage("not JSON"))
	keeps(t, pgtype.Numeric{Int: big.NewInt(1250), Exp: -2, Valid: true}, pgtype.Numeric{NaN: true, Valid: true})
	keeps(t, pgtype.Timestamptz{Time: noon.Local(), Valid: true}, pgtype.Timestamptz{InfinityModifier: pgtype.Infinity})
	keeps(t, pgtype.Array[pgtype.Text]{Elements: []pgtype.Text{{}}, Dims: []pgtype.ArrayDimension{{Length: 1}}, Valid: true})
	keeps(t, pgtype.Multirange[pgtype.Range[pgtype.Date]]{{Lower: pgtype.Date{Time: noon}, UpperType: pgtype.Unbounded}})
	keeps(t, pgtype.Hstore{"a": nil, "b": new("")})
	keeps(t, pgtype.Interval{Months: -1, Valid: true})
}

// mixed has one of each way that values are walked.
type mixed struct {
	I     int16
	U     uint32
	F     float32
	S     string
	B     []byte
	A     [3]byte
	Pairs [2]*variant
	PP    **string
	M     map[variant][]*int8
	SM    map[string]string
	L     [][]string
	When  *time.Time
	Any   any
	Big   *big.Int
	Kids  []mixed
}

func maybe[V any](g *rapid.Generator[V]) *rapid.Generator[V] {
	var zero V
	return rapid.OneOf(rapid.Just(zero), g)
}

func genAny(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.String().AsAny(), rapid.Float64().AsAny(),
		rapid.Int().AsAny(), rapid.Uint16().AsAny(), rapid.SliceOf(rapid.Byte()).AsAny(),
	}
	if depth > 0 {
		inner := genAny(depth - 1)
		kinds = append(kinds, rapid.SliceOfN(inner, 0, 3).AsAny(), rapid.MapOfN(rapid.String(), inner, 0, 3).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func genMixed(depth int) *rapid.Generator[mixed] {
	return rapid.Custom(func(t *rapid.T) mixed {
		m := mixed{
			I: rapid.Int16().Draw(t, "I"), U: rapid.Uint32().Draw(t, "U"), F: rapid.Float32().Draw(t, "F"),
			S: string(rapid.SliceOf(rapid.Byte()).Draw(t, "S")), B: maybe(rapid.SliceOf(rapid.Byte())).Draw(t, "B"),
			A: rapid.Make[[3]byte]().Draw(t, "A"), Pairs: rapid.Make[[2]*variant]().Draw(t, "Pairs"),
			PP: rapid.Make[**string]().Draw(t, "PP"), M: maybe(rapid.Make[map[variant][]*int8]()).Draw(t, "M"),
			SM: maybe(rapid.Make[map[string]string]()).Draw(t, "SM"), L: maybe(rapid.Make[[][]string]()).Draw(t, "L"),
			When: new(time.Unix(rapid.Int64Range(-1<<50, 1<<50).Draw(t, "s"), rapid.Int64Range(0, 1e9).Draw(t, "ns")).UTC()),
			Any:  genAny(2).Draw(t, "Any"), Big: big.NewInt(rapid.Int64().Draw(t, "Big") | 1),
		}
		if depth > 0 {
			m.Kids = rapid.SliceOfN(genMixed(depth-1), 0, 2).Draw(t, "Kids")
		}
		return m
	})
}

func TestGeneratedValues(t *testing.T) {
	gen := genMixed(2)
	for seed := range 150 {
		keeps(t, gen.Example(seed))
	}
}
