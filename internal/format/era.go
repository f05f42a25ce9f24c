package format

import (
	"crypto/sha1"
	"encoding/hex"
	"strconv"
	"strings"
)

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

// The rest of this file reads what redisstore's era.lua and vouch.lua write, for those who must not run them.

// EraFields are the fields of an era's record, in the order that ParseEra takes them.
var EraFields = []string{"era", "history", "seq", "epoch"}

// Era is a cache's record. Name is empty if there is none.
type Era struct {
	Name, History string
	Seq, Epoch    int64
}

// ParseEra reads the values of EraFields.
func ParseEra(values []string) Era {
	e := Era{Name: values[0], History: values[1]}
	e.Seq, _ = strconv.ParseInt(values[2], 10, 64)
	e.Epoch, _ = strconv.ParseInt(values[3], 10, 64)
	return e
}

// Stands reports whether the next read keeps the era, on a server with this history and config epoch.
func (e Era) Stands(history string, epoch int64) bool {
	return e.Name != "" && e.History == history && e.Epoch >= epoch
}

// GuestMark is what a primary with no home adds to the era that another keeps for it.
func GuestMark(history string, epoch int64) string {
	return digest(history + strconv.FormatInt(epoch, 10))[:8]
}

// BucketField names the field of the era's record that stands in for a missing tag record.
func BucketField(tagRecord string) string { return "b:" + digest(tagRecord)[:3] }

// ReadTag returns the number since which a tag has not been invalidated, if its record is of this era.
func ReadTag(text, era string) (seq int64, ok bool) {
	itsEra, last, _ := strings.Cut(text, " ")
	seq, err := strconv.ParseInt(last, 10, 64)
	return seq, err == nil && itsEra == era
}

func digest(text string) string {
	sum := sha1.Sum([]byte(text))
	return hex.EncodeToString(sum[:])
}
