package larder

// A Cache's methods are compiled in the user's package, which can inline a function of an internal
// package only if this one has inlined it too. Without this instantiation, each small helper on the
// way of a hit is a call.
var _ = New[string, struct{}]
