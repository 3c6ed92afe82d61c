// Package neartag finds the tags that someone may have meant.
package neartag

import (
	"cmp"
	"slices"
	"strings"
)

const maxResults = 5

// Nearest returns a few of tags that resemble wanted, the nearest first. Those that
// differ only in letter case, separators or a leading "v" come before those with
// a typo, and last come those that have more or fewer parts, as 1.2.3 has for 1.2.
func Nearest(wanted string, tags []string) []string {
	type scored struct {
		tag   string
		score int
	}
	var near []scored
	plain := simplify(wanted)
	allowed := min(max(len(plain)/4, 1), 3)
	for _, tag := range tags {
		other := simplify(tag)
		switch edits := distance(plain, other, allowed); {
		case tag == wanted:
		case edits == 0, edits <= allowed && edits < min(len(wanted), len(tag)):
			near = append(near, scored{tag, edits})
		case strings.HasPrefix(other, plain+"."), strings.HasPrefix(plain, other+"."):
			near = append(near, scored{tag, allowed + max(len(other)-len(plain), len(plain)-len(other))})
		}
	}
	slices.SortFunc(near, func(a, b scored) int {
		return cmp.Or(a.score-b.score, commonPrefix(plain, simplify(b.tag))-commonPrefix(plain, simplify(a.tag)), strings.Compare(a.tag, b.tag))
	})
	var result []string
	for _, s := range slices.Compact(near) {
		if result = append(result, s.tag); len(result) == maxResults {
			break
		}
	}
	return result
}

// Starts returns places in a sorted list of tags, each just before where near ones would be.
func Starts(wanted string) []string {
	plain := withoutV(strings.ToLower(wanted))
	starts := []string{plain[:len(plain)-1]}
	if isDigit(plain[0]) {
		starts = append(starts, "v"+starts[0])
	}
	return slices.DeleteFunc(starts, func(s string) bool { return s == "" })
}

func simplify(tag string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' {
			return '.'
		}
		return r
	}, withoutV(strings.ToLower(tag)))
}

func withoutV(tag string) string {
	if len(tag) > 1 && tag[0] == 'v' && isDigit(tag[1]) {
		return tag[1:]
	}
	return tag
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func commonPrefix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// distance counts insertions, deletions, changes and swaps of neighbours. It
// returns limit+1 as soon as it is sure to be over limit.
func distance(a, b string, limit int) int {
	if len(a) > len(b)+limit || len(b) > len(a)+limit {
		return limit + 1
	}
	same := commonPrefix(a, b)
	if a, b = a[same:], b[same:]; a == "" || b == "" {
		return len(a) + len(b)
	}
	if limit == 0 {
		return 1
	}
	best := min(distance(a[1:], b[1:], limit-1), distance(a[1:], b, limit-1), distance(a, b[1:], limit-1))
	if len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] {
		best = min(best, distance(a[2:], b[2:], limit-1))
	}
	return 1 + best
}
