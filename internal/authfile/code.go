package authfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/scrub"
)

// FromCode is like New for credentials that a programmer gives. What would be
// passed over in a file is an error, and so is a key that might mean two things.
func FromCode(configs map[string]authn.AuthConfig) (*File, error) {
	for _, written := range slices.Sorted(maps.Keys(configs)) {
		var problem string
		switch k, ok := parseKey(written); {
		case !ok, strings.ContainsAny(written, "*?#@"), strings.Contains(k.path, ":"):
			problem = "is not a host, or a host and a path"
		case k.hasScheme && k.path != "": // in a file it would cover the whole host
			problem = "has both a scheme and a path; leave the scheme out"
		case configs[written] == authn.AuthConfig{}:
			problem = "has an empty login"
		default:
			continue
		}
		return nil, fmt.Errorf("the key %q %s", scrub.Name(written), problem)
	}
	return New(configs), nil
}

// Host returns the normalised host of a key, or "" if it is not a registry name.
func Host(written string) string {
	k, _ := parseKey(written)
	return k.host
}
