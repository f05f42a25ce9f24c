package format

import (
	"strconv"
	"strings"
	"sync"
)

// The layout of a cluster.
const (
	SlotCount = 16384
	// HomeCount is how many slots may hold a cache's era.
	HomeCount    = 64
	slotsPerHome = SlotCount / HomeCount
)

// HomeSlot returns the slot of a home. A home is a slot in which a primary may keep its eras and tags. Each uses the first that it has.
// The homes are fixed, and Clear and tags visit them all, so that they cannot miss an era wherever slots have moved.
func HomeSlot(home int) int { return home*slotsPerHome + slotsPerHome/2 }

// HomeTags holds, for each home, the hash tag of the least number that falls in its slot.
var HomeTags = sync.OnceValue(func() (tags [HomeCount]string) {
	for n, left := 0, HomeCount; left > 0; n++ {
		slot := SlotOf(strconv.Itoa(n))
		if home := slot / slotsPerHome; slot == HomeSlot(home) && tags[home] == "" {
			tags[home], left = "{"+strconv.Itoa(n)+"}", left-1
		}
	}
	return tags
})

// crcTable is for CRC-16/XMODEM. go-redis keeps its own private.
var crcTable = func() (table [256]uint16) {
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
		table[i] = crc
	}
	return table
}()

// SlotOf returns the slot of a key. Only Larder's own hash tags have braces, since those of users' keys are escaped.
func SlotOf(key string) int {
	if _, rest, tagged := strings.Cut(key, "{"); tagged {
		key, _, _ = strings.Cut(rest, "}")
	}
	var crc uint16
	for i := range len(key) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^key[i]]
	}
	return int(crc % SlotCount)
}
