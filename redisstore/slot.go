package redisstore

import (
	"strconv"
	"strings"
	"sync"
)

const (
	slotCount = 16384
	// homeCount is how many slots may hold a cache's era, one bit of a homeSet each.
	homeCount    = 64
	slotsPerHome = slotCount / homeCount
)

// homeSet is a set of homes. A server outside a cluster has the first.
type homeSet uint64

const allHomes = ^homeSet(0)

// A home is a slot in which a primary may keep its eras and tags. Each uses the first that it has.
// The homes are fixed, and Clear and tags visit them all, so that they cannot miss an era wherever slots have moved.
func homeSlot(home int) int { return home*slotsPerHome + slotsPerHome/2 }

// homeTags holds, for each home, the hash tag of the least number that falls in its slot.
var homeTags = sync.OnceValue(func() (tags [homeCount]string) {
	for n, left := 0, homeCount; left > 0; n++ {
		slot := slotOf(strconv.Itoa(n))
		if home := slot / slotsPerHome; slot == homeSlot(home) && tags[home] == "" {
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

// slotOf returns the slot of a key. Only Larder's own hash tags have braces, since those of users' keys are escaped.
func slotOf(key string) int {
	if _, rest, tagged := strings.Cut(key, "{"); tagged {
		key, _, _ = strings.Cut(rest, "}")
	}
	var crc uint16
	for i := range len(key) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^key[i]]
	}
	return int(crc % slotCount)
}
