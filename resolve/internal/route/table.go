package route

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

// A Spec is everything that a Table is made from.
type Spec struct {
	// Code holds the rules that were given in code. Each names a host, so it
	// has the highest rank, and it comes before the files.
	Code Layer
	// Files has a layer for each format. Of two rules of the same rank, the earlier wins.
	Files []Layer
	// Blocks gives the source of each block that holds whatever longer prefix matches too.
	Blocks Index[string]
	// HasBlockedRule is set if any rule of Files is Blocked.
	HasBlockedRule bool

	// Overrides are settings for a name wherever it is contacted, as a registry
	// or as a mirror. They beat a target's own.
	Overrides Index[*Settings]
	// Hosts are settings for a host wherever it is contacted. A target's own beat them.
	Hosts Index[*Settings]
	// Networks are like Hosts, for hosts that are written as IP addresses.
	Networks []Network

	ShortNames ShortNames
	// NodeFiles may be nil.
	NodeFiles NodeFiles
}

// A Network gives settings to a range of IP addresses.
type Network struct {
	Range    netip.Prefix
	Settings *Settings
}

// AddHost adds settings for a host. What was added for it earlier wins.
func (s *Spec) AddHost(host string, settings *Settings) {
	s.Hosts.Set(Prefix{Host: host}, s.Hosts[Prefix{Host: host}].Over(settings))
}

// A Table answers for a Spec. Its answers never change, and it is safe for
// concurrent use. A nil or zero Table names no registry.
type Table struct {
	// Package fmt prints no more than addresses from behind two pointers, so
	// printing a Table, or a type made from it, cannot show any Settings.
	state *state
}

// state is the content of a Table. Only merged changes, and it guards itself.
type state struct {
	Spec
	// merged maps [2]*Settings to *Settings. Its keys are never host names, so tenants cannot make it grow.
	merged sync.Map
}

// Defaults are the settings of a host that nothing names.
var Defaults = new(Settings)

// New returns a Table that owns spec. The caller must not change spec afterwards.
func New(spec Spec) *Table { return &Table{&state{Spec: spec}} }

func (t *Table) isEmpty() bool { return t == nil || t.state == nil }

// Spec returns a copy of the Table's Spec, to build another Table on. Only the
// Code, Blocks and Overrides of the copy may be changed.
func (t *Table) Spec() Spec {
	if t.isEmpty() {
		return Spec{}
	}
	spec := t.state.Spec
	spec.Code.Rules, spec.Blocks, spec.Overrides = maps.Clone(spec.Code.Rules), maps.Clone(spec.Blocks), maps.Clone(spec.Overrides)
	return spec
}

// A BlockedError says that the configuration leaves no host to ask.
type BlockedError struct{ error }

func blocked(registry, repository, source string) error {
	return BlockedError{fmt.Errorf("%s is blocked by %s", fullName(registry, repository), source)}
}

// Endpoints returns the hosts to ask, in order, and no two are equal. The registry
// is as regname.Host spells it, and a repository of Docker Hub has its "library/".
// The repository is empty for a request that has none, such as for the catalog.
//
// If nothing names the registry, the result is nil, nil: go straight to it with
// the Defaults. The error is a [BlockedError], or says that a rewrite or the registry's file is invalid.
func (t *Table) Endpoints(registry, repository string, purpose Purpose) ([]Endpoint, error) {
	if t.isEmpty() {
		return nil, nil
	}
	s := t.state
	rules := s.rulesFor(registry, repository)
	slices.SortStableFunc(rules, func(a, b applied) int { return b.rank() - a.rank() })
	for i, rule := range rules {
		if rule.Invalid != nil && (i == 0 || !rule.CatchAll) { // a catch-all would not count beside a rule that outranks it
			return nil, rule.Invalid
		}
	}
	if len(rules) > 0 && purpose == List && rules[0].port == "" && rules[0].Targets[len(rules[0].Targets)-1].Replaces {
		return t.replacement(rules[0], registry, repository)
	}
	if len(rules) > 0 && purpose != Direct && purpose != List {
		return t.pull(rules, registry, repository, purpose)
	}
	if source := t.BlockedBy(registry, repository); source != "" {
		return nil, blocked(registry, repository, source)
	}
	e := s.origin(nil, rules, registry, repository)
	e.Settings = s.settings(&e)
	if e.Settings == Defaults && len(rules) == 0 {
		return nil, nil
	}
	return []Endpoint{e}, nil
}

// replacement returns the endpoint that takes the registry's place.
func (t *Table) replacement(rule applied, registry, repository string) ([]Endpoint, error) {
	e, err := rule.endpoint(&rule.Targets[len(rule.Targets)-1], registry, repository)
	switch source := t.BlockedBy(e.Host, e.Repository); {
	case err != nil:
		return nil, err
	case source != "":
		return nil, blocked(registry, repository, source)
	case repository == "" && e.Repository != "":
		return nil, BlockedError{fmt.Errorf("%s moves %s below a path of another host, which has no catalog of its own", rule.Source, fullName(registry, ""))}
	}
	e.Settings = t.state.settings(&e)
	return []Endpoint{e}, nil
}

// rulesFor returns each layer's rule for a name.
func (s *state) rulesFor(host, repository string) (rules []applied) {
	for _, layer := range append([]Layer{s.Code}, s.Files...) {
		if rule := layer.find(host, repository); rule.Rule != nil {
			rules = append(rules, rule)
		}
	}
	return rules
}

// pull returns the endpoints of the first of the rules, without the blocked ones.
func (t *Table) pull(rules []applied, registry, repository string, purpose Purpose) ([]Endpoint, error) {
	s, winner := t.state, rules[0]
	endpoints := make([]Endpoint, 0, len(winner.Targets))
	var blocker string
	for i := range winner.Targets {
		target := &winner.Targets[i]
		if !target.Serves.has(purpose) || (target.Host != "" && winner.port != "") {
			continue
		}
		var e Endpoint
		var err error
		if target.Host == "" {
			e = s.origin(target.Settings, rules[1:], registry, repository)
			e.Namespace = target.Namespace
		} else if e, err = winner.endpoint(target, registry, repository); err != nil {
			return nil, err
		}
		if source := t.BlockedBy(e.Host, e.Repository); source != "" {
			blocker = source
			continue
		}
		e.Settings = s.settings(&e)
		if !slices.Contains(endpoints, e) {
			endpoints = append(endpoints, e)
		}
	}
	switch {
	case len(endpoints) > 0:
		return endpoints, nil
	case blocker != "":
		return nil, blocked(registry, repository, blocker)
	case winner.port != "":
		const text = "%s would move %s to that port of another host; to allow it, add a [[registry]] table whose prefix has the port"
		return nil, BlockedError{fmt.Errorf(text, winner.Source, fullName(registry, repository))}
	}
	return nil, BlockedError{fmt.Errorf("%s gives no host the capabilities for this request to %s", winner.Source, fullName(registry, repository))}
}

// origin returns the endpoint of the registry itself. What the rules say about
// reaching it fills in whatever settings leaves unset, so that a mirror in one
// file does not discard a certificate authority in another.
func (s *state) origin(settings *Settings, rules []applied, registry, repository string) Endpoint {
	e := Endpoint{Host: registry, Root: DefaultRoot, Repository: repository, Settings: settings}
	placed := false
	for _, rule := range rules {
		own := rule.own(registry)
		if own == nil {
			continue
		}
		e.Settings = s.over(e.Settings, own.Settings)
		if own.Host != "" && !placed {
			e.Host, e.Root, placed = own.Host, own.Root, true
		}
	}
	return e
}

// settings returns the endpoint's own settings together with those of its host.
func (s *state) settings(e *Endpoint) *Settings {
	host := regname.Host(e.Host)
	var merged *Settings
	for _, m := range matches(host, e.Repository) {
		if !m.otherPort() {
			merged = s.over(merged, s.Overrides[m.Prefix])
		}
	}
	merged = s.over(merged, e.Settings)
	merged = s.over(merged, s.Hosts[Prefix{Host: host}])
	name, _ := cutPort(host)
	addr, _ := netip.ParseAddr(strings.Trim(name, "[]")) // No range contains the zero value.
	if i := slices.IndexFunc(s.Networks, func(n Network) bool { return n.Range.Contains(addr.Unmap()) }); i >= 0 {
		merged = s.over(merged, s.Networks[i].Settings)
	}
	return cmp.Or(merged, Defaults)
}

// Blocks reports whether the table blocks anything.
func (t *Table) Blocks() bool {
	return !t.isEmpty() && (len(t.state.Blocks) > 0 || t.state.HasBlockedRule)
}

// BlockedBy returns the source that forbids contacting a name, or "" if none does.
func (t *Table) BlockedBy(host, repository string) string {
	if !t.Blocks() {
		return ""
	}
	s, host := t.state, plainest(host)
	for _, m := range matches(host, repository) {
		if source := s.Blocks[m.Prefix]; source != "" && !m.otherPort() {
			return source
		}
	}
	for _, rule := range s.rulesFor(host, repository) {
		if rule.Blocked {
			return rule.Source
		}
	}
	return ""
}

// fullName returns a name as errors show it.
func fullName(registry, repository string) string {
	return scrub.Name(strings.TrimSuffix(registry+"/"+repository, "/"))
}
