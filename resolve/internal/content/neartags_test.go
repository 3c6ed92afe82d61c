package content

import (
	"slices"
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	for _, tt := range []struct{ wanted, tags, want string }{
		{"1.2.3", "latest 1.2.4 v1.2.3 9.9.9", "v1.2.3 1.2.4"},
		{"v1.2.3", "2.2.3 1.2.3 v1.2.4", "1.2.3 v1.2.4 2.2.3"},
		{"release_7", "Release-7 main", "Release-7"},
		{"lastest", "latest test stable", "latest"},
		{"stabel", "stable table", "stable"},
		{"1.27", "1.27.0-alpine 1.27.0 1.270000 3", "1.27.0 1.27.0-alpine"},
		{"1.27-alpine", "1.27 alpine", "1.27"},
		{"a", "b c a", ""},
		{"v2", "a v1 latest", "v1"},
		{"v1.0.0", "v1.0.1 v1.0.1 v1.0.2 v1.0.3 v1.0.4 v1.0.5 v1.0.6", "v1.0.1 v1.0.2 v1.0.3 v1.0.4 v1.0.5"},
		{"main", "", ""},
	} {
		if got := nearest(tt.wanted, strings.Fields(tt.tags)); !slices.Equal(got, strings.Fields(tt.want)) {
			t.Errorf("the nearest to %s of %s are %v, want %s", tt.wanted, tt.tags, got, tt.want)
		}
	}
}
