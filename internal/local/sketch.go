package local

const (
	maxCount   = 15
	sketchRows = 4
	// entriesPerBlock sizes the sketch: at least 8 counters for each entry.
	entriesPerBlock = 16
	minSketchBlocks = 4
)

// sketch estimates how often each key was read, whether it is present or not. It is a
// count-min sketch of 4-bit counters, with all of a key's counters in one cache line.
type sketch struct {
	blocks [][2 * sketchRows]uint64
	added  int // since the counters were last halved
}

func newSketch(entries int) sketch {
	n := max(ceilPow2((entries+entriesPerBlock-1)/entriesPerBlock), minSketchBlocks)
	return sketch{blocks: make([][2 * sketchRows]uint64, n)}
}

func (s *sketch) room() int { return len(s.blocks) * entriesPerBlock }

// locate returns the key's block, and five bits for each row that pick its counter.
func (s *sketch) locate(hash uint32) (block *[2 * sketchRows]uint64, picks uint64) {
	x := spread(hash)
	return &s.blocks[x>>32&uint64(len(s.blocks)-1)], x
}

func smallest(block *[2 * sketchRows]uint64, picks uint64) uint64 {
	return min(
		block[picks>>4&1]>>(picks&15*4)&maxCount,
		block[2+picks>>9&1]>>(picks>>5&15*4)&maxCount,
		block[4+picks>>14&1]>>(picks>>10&15*4)&maxCount,
		block[6+picks>>19&1]>>(picks>>15&15*4)&maxCount,
	)
}

func (s *sketch) estimate(hash uint32) uint32 { return uint32(smallest(s.locate(hash))) }

// add counts n reads. It raises only the counters that are below the new estimate, which
// keeps a flood of keys read once from inflating the others.
func (s *sketch) add(hash, n uint32) {
	block, picks := s.locate(hash)
	old := smallest(block, picks)
	want := min(old+uint64(n), maxCount)
	for row := range uint64(sketchRows) {
		word, shift := &block[2*row+picks>>4&1], picks&15*4
		have := *word >> shift & maxCount
		*word += (max(have, want) - have) << shift
		picks >>= 5
	}
	s.added += int(want - old)
}

// age halves every counter once period reads were counted, so old popularity fades.
func (s *sketch) age(period int) {
	if s.added < period {
		return
	}
	s.added /= 2
	for i := range s.blocks {
		for j, word := range &s.blocks[i] {
			s.blocks[i][j] = word >> 1 & 0x7777777777777777
		}
	}
}
