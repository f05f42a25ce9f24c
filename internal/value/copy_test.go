package value

import (
	"errors"
	"fmt"
	"io"
	"math/big"
	"net/netip"
	"reflect"
	"sync"
	"testing"
	"time"
	"unique"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/gofeaturespb"
	"google.golang.org/protobuf/types/known/structpb"
)

func TestImmutableTypesNeedNoCopier(t *testing.T) {
	type row struct {
		Name   string
		When   time.Time
		Zone   *time.Location
		From   netip.Prefix
		Handle unique.Handle[string]
		Parts  [2]variant
	}
	if clone, err := Copier[row](); clone != nil || err != nil {
		t.Errorf("has a copier: %t; error: %v", clone != nil, err)
	}
}

func TestChangesToACopyStayInIt(t *testing.T) {
	type wrapper struct{ p *int }
	type row struct {
		hidden []int
		Grid   [1][]string
		Labels map[string]string
		Index  map[int][]*int
		Any    []any
		Total  fmt.Stringer
		Spare  []int
	}
	build := func() row {
		return row{
			[]int{1}, [1][]string{{"a"}}, map[string]string{"a": "b"}, map[int][]*int{1: {new(1)}},
			[]any{map[string]any{"a": []byte{1}}, wrapper{new(1)}, node{Next: &node{}}, &variant{}},
			big.NewInt(1), make([]int, 0, 4),
		}
	}
	original := build()
	c := copied(t, original)
	if cap(c.Spare) != 0 {
		t.Fatalf("a copy of an empty slice claims room for %d", cap(c.Spare))
	}
	c.hidden[0]++
	c.Grid[0][0] = "x"
	c.Labels["a"] = "x"
	*c.Index[1][0]++
	c.Any[0].(map[string]any)["a"].([]byte)[0]++
	*c.Any[1].(wrapper).p++
	c.Any[2].(node).Next.N++
	c.Any[3].(*variant).ID++
	c.Total.(*big.Int).SetBit(c.Total.(*big.Int), 3, 1)
	c.Spare = append(c.Spare, 9)
	if !reflect.DeepEqual(original, build()) || original.Spare[:1][0] != 0 {
		t.Errorf("the original became %+v", original)
	}
}

func TestCopyKeepsCycles(t *testing.T) {
	ring := &node{}
	ring.Kids = []*node{{Next: ring}}
	if c := copied(t, ring); c == ring || c.Kids[0].Next != c {
		t.Error("lost a cycle of pointers")
	}
	m := map[string]any{}
	m["self"] = m
	c := copied(t, m)
	c["new"] = 1
	if len(m) != 1 || len(c["self"].(map[string]any)) != 2 {
		t.Error("lost a cycle of maps")
	}
	s := make([]any, 2)
	s[0] = s
	d := copied(t, s)
	d[1] = 1
	if s[1] != nil || d[0].([]any)[1] != 1 {
		t.Error("lost a cycle of slices")
	}
}

func TestCopyDoesNotMultiplySharedData(t *testing.T) {
	if c := copied(t, doubling(100)); c.Kids[0] != c.Kids[1] {
		t.Error("a shared node was copied twice")
	}
	cube := repeat(repeat(repeat(make([]byte, 1000), 1000), 1000), 1000) // a terabyte if unshared
	if n := sizeOf(copied(t, cube)); n > 4*trackAfter {
		t.Errorf("the copy holds %d bytes", n)
	}
}

func repeat[V any](v V, n int) []V {
	s := make([]V, n)
	for i := range s {
		s[i] = v
	}
	return s
}

func TestCopyKeepsSentinels(t *testing.T) {
	if !errors.Is(copied(t, fmt.Errorf("read: %w", io.EOF)), io.EOF) {
		t.Error("lost io.EOF")
	}
	if typ := reflect.TypeFor[int](); copied(t, typ) != typ {
		t.Error("lost a reflect.Type")
	}
}

func TestCopyRefusesValues(t *testing.T) {
	type row struct{ Attrs map[string]any }
	wantError(t, errOf(copyOf(row{map[string]any{"SECRET": struct{ Fn func() }{}}})), "row.Attrs[...].Fn", "ShareValues")
	wantError(t, errOf(copyOf[any](&locked{})), ".mu", "lock")
	copied(t, chain(maxDepth))
	wantError(t, errOf(copyOf(chain(maxDepth+1))), "10000 levels")
}

func TestCopyProtobuf(t *testing.T) {
	m, err := structpb.NewStruct(map[string]any{"list": []any{"a", nil}})
	if err != nil {
		t.Fatal(err)
	}
	m.ProtoReflect().SetUnknown([]byte{0x78, 1})
	var wg sync.WaitGroup
	wg.Go(func() { proto.Size(m) }) // writes the message's caches
	c := copied(t, struct{ M *structpb.Struct }{m}).M
	wg.Wait()
	if !proto.Equal(c, m) {
		t.Errorf("%v became %v", m, c)
	}
	c.Fields["list"].GetListValue().Values[0].Kind.(*structpb.Value_StringValue).StringValue = "x"
	if proto.Equal(c, m) {
		t.Error("the copy shares a oneof")
	}

	features := &descriptorpb.FeatureSet{}
	copied(t, features)
	proto.SetExtension(features, gofeaturespb.E_Go, &gofeaturespb.GoFeatures{})
	wantError(t, errOf(copyOf(features)), "extensionFields", "larderproto")
}
