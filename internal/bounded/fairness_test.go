package bounded_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ctxchain/ctxchain/internal/bounded"
)

func TestOneOwnerCannotPushOutAnother(t *testing.T) {
	for name, each := range map[string]int{"by entries": 0, "by bytes": 1 << 20} {
		t.Run(name, func(t *testing.T) {
			m := bounded.Map[int, int]{Limit: 100}
			for i := range 20 {
				m.Put(i, i, bounded.Charge{Owner: "quiet", Bytes: 100})
			}
			for i := range 1000 {
				m.Put(100+i, i, bounded.Charge{Owner: "greedy", Bytes: each})
			}
			quiet, greedy := len(m.OwnedBy("quiet")), len(m.OwnedBy("greedy"))
			if quiet != 20 || greedy == 0 || greedy > 80 || greedy*each > bounded.MaxBytes {
				t.Errorf("the quiet owner has %d of 20 entries left, and the greedy one has %d", quiet, greedy)
			}
		})
	}
}

func TestEntryLargerThanAShareEvictsNoOther(t *testing.T) {
	var m bounded.Map[int, int]
	m.Put(3, 3, bounded.Charge{Bytes: bounded.MaxBytes / 2})
	m.Put(1, 1, bounded.Charge{Bytes: bounded.MaxBytes/2 + 1})
	m.Put(2, 2, bounded.Charge{})
	m.Put(2, 2, bounded.Charge{Bytes: bounded.MaxBytes})
	if got := slices.Sorted(slices.Values(m.Values())); !slices.Equal(got, []int{3}) {
		t.Errorf("it holds %v, want only 3", got)
	}
}

func TestItAgreesWithAMap(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		model := map[int]int{}
		m := bounded.Map[int, int]{Limit: 40, Evicted: func(key int) { delete(model, key) }}
		for range random.IntN(300) {
			if key := random.IntN(121) - 60; key < 0 {
				m.Evict(-key)
				delete(model, -key)
			} else {
				model[key] = key
				m.Put(key, key, bounded.Charge{Owner: string(rune('a' + key%3))})
			}
		}
		for key := range 61 {
			_, want := model[key]
			if _, got := m.Get(key); got != want {
				t.Fatalf("seed %d: it has %d: %t, want %t", seed, key, got, want)
			}
		}
		if got := len(m.Values()); got != len(model) || got > 40 {
			t.Fatalf("seed %d: it yields %d values, want %d", seed, got, len(model))
		}
	}
}
