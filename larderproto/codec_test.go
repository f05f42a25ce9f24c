package larderproto_test

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/larder/larder/larderproto"
)

func keeps[M proto.Message](t *testing.T, m M) {
	t.Helper()
	c := larderproto.Codec[M]()
	data, err := c.Append([]byte("head"), m)
	if err != nil || string(data[:4]) != "head" {
		t.Fatalf("Append = %q, %v", data, err)
	}
	// Equal tells a nil message from an empty one.
	if got, err := c.Decode(data[4:]); err != nil || !proto.Equal(got, m) {
		t.Errorf("Decode = %v, %v; want %v", got, err, m)
	}
	if got := c.(interface{ Clone(M) M }).Clone(m); !proto.Equal(got, m) {
		t.Errorf("Clone = %v; want %v", got, m)
	}
}

func TestMessagesComeBack(t *testing.T) {
	unknown := structpb.NewBoolValue(false)
	unknown.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 7))
	for _, m := range []*structpb.Value{nil, {}, structpb.NewStringValue("oneof"), unknown} {
		keeps(t, m)
	}
	keeps(t, &descriptorpb.UninterpretedOption_NamePart{NamePart: new("lacks a required field")})
}

func TestCloneSharesNothing(t *testing.T) {
	m := &structpb.ListValue{Values: []*structpb.Value{structpb.NewStringValue("a")}}
	c := larderproto.Codec[*structpb.ListValue]().(interface {
		Clone(*structpb.ListValue) *structpb.ListValue
	})
	c.Clone(m).Values[0].Kind.(*structpb.Value_StringValue).StringValue = "changed"
	if got := m.Values[0].GetStringValue(); got != "a" {
		t.Errorf("the original became %q", got)
	}
}

func TestErrors(t *testing.T) {
	c := larderproto.Codec[*structpb.Value]()
	if c.Name() != "protobuf:google.protobuf.Value" {
		t.Errorf("Name = %q", c.Name())
	}
	if _, err := c.Decode([]byte{0xff}); err == nil {
		t.Error("decoded garbage")
	}
	_, anyMessage := larderproto.Codec[proto.Message]().Decode(nil)
	_, dynamic := larderproto.Codec[*dynamicpb.Message]().Append(nil, nil)
	for _, err := range []error{anyMessage, dynamic} {
		if err == nil || !strings.Contains(err.Error(), "not a pointer to a generated message") {
			t.Errorf("error = %v", err)
		}
	}
}
