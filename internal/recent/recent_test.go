package recent

import "testing"

func TestAnswersAreNeverTooOldAndTheLatestAreExact(t *testing.T) {
	const n = 5*Capacity + 7
	var l Log
	for i := range uint64(n) {
		l.Add(i)
	}
	for i := range uint64(n) {
		if got := l.Last(i).Seq; got < i+1 || i >= n-Capacity+1 && got != i+1 {
			t.Fatalf("thing %d was last invalidated at %d", i, got)
		}
	}
	if held := len(l.young) + len(l.old); held > 2*Capacity {
		t.Fatalf("the log holds %d things", held)
	}
}
