package bounded_test

import (
	"slices"
	"testing"

	"github.com/ctxchain/ctxchain/internal/bounded"
)

func TestEvictionSparesWhatIsReadOrPinned(t *testing.T) {
	var evicted []int
	m := bounded.Map[int, int]{Limit: 3, Pinned: func(v int) bool { return v == 1 }, Evicted: func(v int) { evicted = append(evicted, v) }}
	for i := 1; i <= 6; i++ {
		m.Put(i, i, bounded.Charge{})
		m.Get(2)
	}
	m.Put(6, 60, bounded.Charge{})
	m.Evict(2)
	if kept := m.Ensure(6, bounded.Charge{}, func() int { return 0 }); kept != 60 {
		t.Errorf("Ensure replaced 60 with %d", kept)
	}
	if got := slices.Sorted(slices.Values(m.Values())); !slices.Equal(got, []int{1, 60}) || !slices.Equal(evicted, []int{3, 4, 5, 2}) {
		t.Errorf("it holds %v, and evicted %v", got, evicted)
	}
}
