package main

import (
	"context"
	"strings"
	"testing"

	"github.com/larder/larder"
)

// Each of these names a key that no cache can have, so it must not pass for a success.
func TestInvalidateRefusesKeysOfAnotherForm(t *testing.T) {
	f, _ := oneServer(t)
	const uuid = "abcdef00-0000-0000-0000-000000000000"
	orders := newCache(f, larder.Options[[16]byte, int]{Name: "order", Load: func(context.Context, [16]byte) (int, error) { return 1, nil }})
	_, err := orders.Get(t.Context(), [16]byte{0xab, 0xcd, 0xef})
	must(t, err)
	f.load("acme", 42)

	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"product", "42"}, "larder:product:acme:42"},
		{[]string{"product", "acme", "42", "43"}, "larder:product:acme:42"},
		{[]string{"larder:product:42"}, "larder:product:acme:42"},
		{[]string{"product", "acme", "042"}, "larder invalidate larder:product:acme:42\n"},
		{[]string{"product", "acme", "42\r"}, "larder invalidate larder:product:acme:42\n"},
		{[]string{"order", strings.ToUpper(uuid)}, "larder invalidate larder:order:" + uuid + "\n"},
		{[]string{"order", strings.ReplaceAll(uuid, "-", "")}, "larder invalidate larder:order:" + uuid + "\n"},
	} {
		t.Run(strings.Join(c.args, " "), func(t *testing.T) {
			f, args := as(t, f.flags...), append([]string{"invalidate"}, c.args...)
			f.larder(exitUsage, args...).has("nothing was invalidated", c.want)
			f.larder(0, append(args, "--literal")...).has("no record of it")
		})
	}
	f.larder(exitNoEntry, "inspect", "order", strings.ToUpper(uuid)).has("larder inspect larder:order:" + uuid)

	// A key that is merely not cached is no slip, and nor is one that Redis holds as typed.
	f.larder(0, "invalidate", "product", "acme", "043").has("no record of it")
	f.load("007", 1)
	f.load("7", 1)
	f.larder(0, "invalidate", "product", "007", "1").has("invalidated larder:product:007:1")
}

func TestDoctorFindsAServerThatRefusesWrites(t *testing.T) {
	f, server := oneServer(t)
	must(t, server.Client().ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
	f.larder(exitProblems, "doctor").has("NOREPLICAS", "min-replicas-to-write")
}
