package differential

import (
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/differential/genregistry"
)

// maxExplained is how many failing cases of one test are simplified and shown.
// Simplifying a case runs it some thirty times.
const maxExplained = 10

// check runs a comparison on every generated registry, and reports the failures.
func check(t *testing.T, c comparison) {
	t.Parallel()
	run := func(spec genregistry.Spec) (o outcome) {
		if err := onFakeClock(t, func() { o = c.run(spec) }); err != nil {
			o.problem, o.detail = "a goroutine waits for ever", err.Error()
		}
		return o
	}

	count := *numCases
	if c.writes {
		count /= 4 // These cases send ten times as many requests.
	}
	var total, peerSucceeded, unguarded, wereBlocked int
	var failed []int
	var explanations []explanation
	for n, random := range cases(count) {
		spec := genregistry.Generate(random, c.steps)
		o := run(spec)
		total++
		if o.peerSucceeded {
			peerSucceeded++
			if len(spec.Guards(c.writes)) == 0 {
				unguarded++
			}
		}
		if o.blocked {
			wereBlocked++
		}
		if *onlyCase >= 0 {
			t.Logf("the registry:\n%v\nthe peer's last try:\n%s\nctxchain:\n%s", spec, o.peerLog, o.ourLog)
		}
		if o.problem == "" {
			continue
		}
		if failed = append(failed, n); len(failed) <= maxExplained {
			explanations = append(explanations, explain(n, spec, o, run))
		}
	}

	// Failures are reported last, because synctest.Test stops a test that has failed.
	report(t, explanations)
	if len(failed) > maxExplained {
		t.Errorf("these cases fail too: %v", failed[maxExplained:])
	}
	t.Logf("seed %d, %d cases: the peer succeeds in %d, of which %d have no guarded feature; ctxchain is Blocked in %d and wrong in %d",
		*seed, total, peerSucceeded, unguarded, wereBlocked, len(failed))
	// A small sample may fall short by chance.
	if total >= 100 && unguarded < total/5 {
		t.Errorf("only %d of %d cases demand that ctxchain succeeds, so the test shows too little", unguarded, total)
	}
}

// An explanation is a failing case, with the simplest registry that fails in the same way.
type explanation struct {
	number              int
	generated, simplest genregistry.Spec
	outcome             outcome // This is the outcome with the simplest registry.
}

func explain(n int, spec genregistry.Spec, o outcome, run func(genregistry.Spec) outcome) explanation {
	simplest := spec.Simplify(func(simpler genregistry.Spec) bool {
		again := run(simpler)
		if again.problem != o.problem {
			return false
		}
		o = again
		return true
	})
	return explanation{n, spec, simplest, o}
}

// report prints the failures. Of those with the same simplest registry, it shows the first.
func report(t *testing.T, explanations []explanation) {
	shown := map[genregistry.Spec]int{}
	for _, e := range explanations {
		if first, ok := shown[e.simplest]; ok {
			t.Errorf("seed %d, case %d: fails as case %d does", *seed, e.number, first)
			continue
		}
		shown[e.simplest] = e.number
		t.Errorf("seed %d, case %d: %s\n%s\nthe simplest registry that shows it:\n%v\nthe generated registry:\n%v\nto run it alone: %s",
			*seed, e.number, e.outcome.problem, e.outcome.detail, e.simplest, e.generated, rerun(t, e.number))
		if *onlyCase >= 0 {
			t.Logf("at the simplest registry, the peer's last try:\n%s\nctxchain:\n%s", e.outcome.peerLog, e.outcome.ourLog)
		}
	}
}
