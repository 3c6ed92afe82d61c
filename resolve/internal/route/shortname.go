package route

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

// ShortNames say what an image name without a registry means to the node.
type ShortNames struct {
	// Aliases are keyed by the short name as it is typed.
	Aliases map[string]Alias
	// Search lists the registries in which other short names are looked for,
	// as they are spelt in SearchSource, the file that lists them.
	Search       []string
	SearchSource string
}

// An Alias is the full name of a short name.
type Alias struct {
	Registry, Repository string
	// Source is the file that has the alias, and Written the full name as it is spelt there.
	Source, Written string
}

// CheckShortName takes an image name as it was typed, with no registry and no
// tag. It returns an error that asks for the full name, unless the node would
// take the name for the repository on Docker Hub that it usually means.
func (t *Table) CheckShortName(name string) error {
	if t.isEmpty() {
		return nil
	}
	names := &t.state.ShortNames
	if alias, ok := names.Aliases[name]; ok {
		if alias.Registry == regname.Hub && alias.Repository == Library(regname.Hub, name) {
			return nil
		}
		return fmt.Errorf("%s makes the short name %q an alias; write the full name, %s/%s",
			alias.Source, scrub.Name(name), Written(alias.Registry), alias.Repository)
	}
	if !slices.ContainsFunc(names.Search, func(registry string) bool { return regname.Host(registry) != regname.Hub }) {
		return nil
	}
	return fmt.Errorf("%s has the short name %q looked for in %s; write the full name, with its registry",
		names.SearchSource, scrub.Name(name), strings.Join(names.Search, ", "))
}
