package budget

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestQueueIsFirstComeAndBounded(t *testing.T) {
	b := New(1, 2)
	slot := b.TryAcquire()
	first, second := b.NewRequest(), b.NewRequest()
	if err := errors.Join(first.Enqueue(), second.Enqueue()); err != nil {
		t.Fatal(err)
	}
	if err := b.NewRequest().Enqueue(); !errors.Is(err, ErrFull) {
		t.Fatalf("third request: %v", err)
	}
	slot.Release()
	if len(first.granted) != 1 || len(second.granted) != 0 {
		t.Fatal("the slot did not go to the first request")
	}
	first.Cancel()
	if len(second.granted) != 1 {
		t.Fatal("a cancelled request kept its slot")
	}
}

func TestNoSlotIsLostOrMadeWhateverTheLoans(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		const size = 3
		b := New(size, 4)
		var held []*Slot
		var waiting []*Request
		for range 200 {
			switch op := rng.IntN(5); {
			case op == 0:
				r := b.NewRequest()
				if r.Enqueue() == nil {
					waiting = append(waiting, r)
				}
			case op == 1 && len(held) > 0 && len(waiting) > 0:
				waiting[rng.IntN(len(waiting))].Borrow(held[rng.IntN(len(held))])
			case op == 2 && len(held) > 0:
				i := rng.IntN(len(held))
				held[i].Release()
				held = slices.Delete(held, i, i+1)
			case op >= 3 && len(waiting) > 0:
				i := rng.IntN(len(waiting))
				if op == 3 && len(waiting[i].granted) > 0 {
					held = append(held, <-waiting[i].Granted())
				}
				waiting[i].Cancel()
				waiting = slices.Delete(waiting, i, i+1)
			}
			// Every slot is free, in use by a holder who has not lent it, or granted.
			total := b.root.free
			for _, s := range held {
				total += s.pool.free
			}
			for _, r := range waiting {
				total += len(r.granted)
			}
			if total != size {
				t.Fatalf("seed %d: %d slots exist", seed, total)
			}
		}
	}
}
