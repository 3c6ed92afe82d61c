package challenge

import (
	"slices"
	"strings"
)

// MissingScopes returns the scopes that c asks for, and that none of have covers.
// The grammar is at https://distribution.github.io/distribution/spec/auth/scope/.
func (c Challenge) MissingScopes(have []string) []string {
	return slices.DeleteFunc(strings.Fields(c.Scope), func(wanted string) bool {
		return slices.ContainsFunc(have, func(scope string) bool { return covers(scope, wanted) })
	})
}

// covers reports whether scope has wanted's resource and each of its actions.
func covers(scope, wanted string) bool {
	i := strings.LastIndexByte(wanted, ':') + 1
	actions, ok := strings.CutPrefix(scope, wanted[:i])
	for action := range strings.SplitSeq(wanted[i:], ",") {
		ok = ok && slices.Contains(strings.Split(actions, ","), action)
	}
	return ok
}
