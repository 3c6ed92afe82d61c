package differential

import (
	"flag"
	"fmt"
	"iter"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

var (
	seed     = flag.Uint64("seed", 1, "the seed from which the cases are generated")
	numCases = flag.Int("cases", 600, "how many cases each test generates; those with hosts.toml take half as many, those that push or run skopeo a quarter, and those of the clouds a sixth")
	onlyCase = flag.Int("case", -1, "run only the case with this number, and print its requests")
)

// cases yields the number and the source of randomness of each of count cases.
// The source depends only on the seed and the number, so a case can be run alone.
func cases(count int) iter.Seq2[int, *rand.Rand] {
	first, end := 0, count
	if *onlyCase >= 0 {
		first, end = *onlyCase, *onlyCase+1
	}
	return func(yield func(int, *rand.Rand) bool) {
		for n := first; n < end; n++ {
			if !yield(n, rand.New(rand.NewPCG(*seed, uint64(n)))) {
				return
			}
		}
	}
}

// rerun returns the command that runs one case alone.
func rerun(t *testing.T, n int) string {
	return fmt.Sprintf("go test -C internal/test/differential . -v -run '^%s$' -seed %d -case %d", t.Name(), *seed, n)
}

// onFakeClock runs f with a clock that jumps ahead whenever every goroutine waits.
// The error is for a goroutine that is left waiting for ever.
func onFakeClock(t *testing.T, f func()) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
	}()
	synctest.Test(t, func(*testing.T) {
		f()
		time.Sleep(time.Hour) // Background work gets the time to end.
	})
	return nil
}
