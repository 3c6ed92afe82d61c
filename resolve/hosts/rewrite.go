package hosts

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// A short pattern such as (a{30}){30} compiles to a long program, so the limit for a file is on the programs.
const maxPattern, maxSteps = 1 << 10, 500_000

// A rewriteBudget counts the steps that the rewrites of one file compile to.
type rewriteBudget struct{ steps int }

// compile puts the longest pattern first, as the likeliest to be the
// most specific. In k3s the order is random. The file's order would not do,
// since tools such as Helm sort the keys of a map.
func (b *rewriteBudget) compile(table map[string]string) ([]route.Rewrite, error) {
	patterns := slices.SortedFunc(maps.Keys(table), func(a, b string) int {
		return cmp.Or(len(b)-len(a), strings.Compare(a, b))
	})
	var rewrites []route.Rewrite
	for _, pattern := range patterns {
		if len(pattern) > maxPattern {
			return nil, errors.New("a key is longer than the limit of 1 KiB")
		}
		if parsed, err := syntax.Parse(pattern, syntax.Perl); err == nil {
			b.steps += stepsOf(parsed)
		}
		if b.steps > maxSteps {
			return nil, errors.New("the file's regular expressions are past the limit of 500,000 steps, with their repeats written out")
		}
		compiled, err := regexp.Compile(pattern)
		if err != nil {
			return nil, fmt.Errorf("the key %q is not a regular expression", scrub.Name(pattern))
		}
		rewrites = append(rewrites, route.Rewrite{Pattern: compiled, Replacement: table[pattern]})
	}
	return rewrites, nil
}

// stepsOf returns about how many instructions and ranges of characters a pattern compiles to.
func stepsOf(pattern *syntax.Regexp) int {
	steps := 1 + len(pattern.Rune)
	for _, part := range pattern.Sub {
		steps += stepsOf(part)
	}
	if pattern.Op == syntax.OpRepeat {
		steps *= max(pattern.Min, pattern.Max, 1)
	}
	return steps
}
