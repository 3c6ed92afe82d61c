package route

import (
	"cmp"

	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/regname"
)

// NodeFiles are the files that a Table was made from, kept as they were written. A Table joins
// all formats and spellings, where a container runtime reads only its own.
type NodeFiles interface {
	// Paths lists the files that were read.
	Paths() []string
	// Err is the error of the first registry's directory that is broken, or nil.
	Err() error
	// Has reports whether any of a runtime's own files was named.
	Has(node.Family) bool
	// View returns what a runtime makes of the files for one repository. host is spelt as in the image's name.
	View(rules node.Rules, host, repository string) View
}

// A View is what one runtime makes of the node's files, for one repository.
type View struct {
	Spec
	// Place is where a setting for the registry belongs: a directory for containerd, and a file for
	// CRI-O. It is empty if there is no such place yet, or the runtime's files were not named.
	Place string
	// Ignored are the settings that seem meant for the repository, and that the runtime passes over.
	Ignored []Ignored
	// Unknown, unless it is empty, says why the runtime may read the files in another way.
	Unknown string
	// Missing is a config_path of which nothing exists here, though it may on the node.
	Missing string
	// HasConfig means that containerd's config.toml was read, and PullsLocally that it keeps pulls from the transfer service.
	HasConfig, PullsLocally bool
	// Withheld means that the runtime would send the registry a header, login or client
	// certificate of a catch-all. Spec lacks that, since a tenant can choose the registry.
	Withheld bool
}

// An Ignored says why a runtime passes over a setting, and what would change that.
type Ignored struct {
	Cause, Fix string
	// Unread means that the whole Table lacks the setting too, so what it would change cannot be tried.
	Unread bool
}

// Files returns the table's files, or nil if it was made from none.
func (t *Table) Files() NodeFiles {
	if t.isEmpty() {
		return nil
	}
	return t.state.NodeFiles
}

// View returns what a runtime makes of the table. The registries that were given in code count as the node's.
func (t *Table) View(rules node.Rules, host, repository string) (view View) {
	if files := t.Files(); files != nil {
		view = files.View(rules, host, repository)
	}
	whole := t.Spec()
	view.Code, view.Blocks, view.Overrides = whole.Code, whole.Blocks, whole.Overrides
	return view
}

// Networks returns the ranges of addresses that have settings.
func (t *Table) Networks() []Network {
	if t.isEmpty() {
		return nil
	}
	return t.state.Networks
}

// SourceFor returns the file of the layer's rule for a repository, or "" if it has none.
func (l Layer) SourceFor(host, repository string) string {
	return cmp.Or(l.find(regname.Host(host), repository).Rule, new(Rule)).Source
}

// Candidates returns the full names that CRI-O and Podman take a short name for.
func (s ShortNames) Candidates(short string) (names []string) {
	if alias, ok := s.Aliases[short]; ok {
		return []string{alias.Written}
	}
	for _, registry := range s.Search {
		names = append(names, registry+"/"+short)
	}
	return names
}

// What a runtime does at a host for which no file has chosen a scheme.
var (
	onNode         = &Settings{Scheme: HTTPSOnly}
	atLoopback     = &Settings{Scheme: HTTPSOnly, SkipVerify: true}
	atLoopbackPort = &Settings{Scheme: HTTPSThenHTTP, SkipVerify: true}
)

// OnNode returns the settings of one of the table's endpoints, as a runtime completes them. It gives the same pointer each time.
func (t *Table) OnNode(e Endpoint, plainAtLoopback bool) *Settings {
	usual := onNode
	if _, port := cutPort(e.Host); plainAtLoopback && port != "" && port != ":443" {
		usual = atLoopbackPort
	} else if plainAtLoopback {
		usual = atLoopback
	}
	switch {
	case e.Scheme != SchemeDefault:
		return e.Settings
	case e.Settings == Defaults:
		return usual
	}
	return t.state.over(e.Settings, usual)
}
