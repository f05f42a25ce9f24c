package value

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

const (
	// maxDepth bounds how many pointers, slices and maps may nest.
	maxDepth = 10_000
	// maxEncoded bounds an encoding, which repeats data that the value shares.
	maxEncoded = 256 << 20

	// Steps in a field path. Keys are users' data, and errors get logged.
	stepElem = "[...]"
	stepKey  = "[key]"
	maxSteps = 24
)

// A fault is what is wrong, and where. It never holds a value's contents.
type fault struct {
	why   string
	steps []string // innermost first
	limit bool     // the value's shape is at fault, which no marshaler would mend
}

func (p *plan) fault(why string) *fault {
	return &fault{why: p.typ.String() + " " + why}
}

func tooDeep() *fault {
	return &fault{why: fmt.Sprintf("it is nested more than %d levels deep", maxDepth), limit: true}
}

// in adds a step to the path as the walk unwinds. A nil fault stays nil.
func (f *fault) in(step string) *fault {
	if f != nil && step != "" {
		f.steps = append(f.steps, step)
	}
	return f
}

func (f *fault) describe(root reflect.Type) string {
	for i := 0; root.Kind() == reflect.Pointer && root.Name() == "" && i < maxSteps; i++ {
		root = root.Elem()
	}
	name := root.Name()
	if name == "" {
		name = "value"
	}
	steps := slices.Clone(f.steps)
	slices.Reverse(steps)
	if len(steps) > maxSteps {
		steps = slices.Replace(steps, maxSteps/2, len(steps)-maxSteps/2, " ... ")
	}
	return name + strings.Join(steps, "") + ": " + f.why
}

func (f *fault) copyError(root reflect.Type) error {
	return fmt.Errorf("cannot copy %s (set Options.ShareValues if callers only read values, or set Options.Clone)",
		f.describe(root))
}

func (f *fault) encodeError(root reflect.Type) error {
	return fmt.Errorf("cannot encode %s (change the field, give its type MarshalBinary and UnmarshalBinary, "+
		"set Options.Codec, or set Options.Tiers to LocalOnly)", f.describe(root))
}

// A job is copying or encoding, as far as the type alone can rule it out.
type job bool

const (
	copying job = false
	storing job = true
)

// check finds what makes every value of p's type unfit for the job.
func (p *plan) check(j job) *fault {
	if p.marshals(j) {
		return nil
	}
	return p.checkStructure(j, map[*plan]bool{})
}

// marshals reports whether p's own marshaler can stand in for its structure.
// It cannot for a copy, which must never run a method on a copied lock.
func (p *plan) marshals(j job) bool { return j == storing && p.own != nil }

// checkStructure is check without the help of p's own marshaler.
func (p *plan) checkStructure(j job, seen map[*plan]bool) *fault {
	why := p.noCopy
	if j == storing {
		why = p.noEncode
	}
	if why != "" {
		return p.fault(why)
	}
	if p.isExtensions() {
		return nil
	}
	seen[p] = true
	for step, part := range p.parts {
		if j == copying && part.message && p.kind != kindPointer {
			return part.fault(messageByValue).in(step)
		}
		if !part.marshals(j) && !seen[part] {
			if f := part.checkStructure(j, seen); f != nil {
				return f.in(step)
			}
		}
	}
	return nil
}

const messageByValue = "is a protobuf message held by value; use a pointer to it, or larderproto.Codec"
