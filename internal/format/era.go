package format

const (
	// EraLength is that of an era's own name. A node with no home adds to it.
	EraLength = 16
	// ImportingMark ends the era of an entry that was filled while its slot was on its way to the node.
	ImportingMark = "a"
)

// Moment is Redis's time, a cache's era and the number of its latest tag invalidation.
type Moment struct {
	Millis, Seq int64
	Era         string
}

// Voids reports whether an entry is of an earlier era, or predates a tag invalidation while its tags are unknown.
func (m Moment) Voids(era string, seq int64, tagsUnknown bool) bool {
	return era != m.Era || seq != m.Seq && tagsUnknown
}
