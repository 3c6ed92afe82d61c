package route

import (
	"cmp"
	"net/netip"
	"slices"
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

	// Overrides are settings for a name wherever it is contacted, as a registry
	// or as a mirror. They beat a target's own.
	Overrides Index[*Settings]
	// Hosts are settings for a host wherever it is contacted. A target's own beat them.
	Hosts map[string]*Settings
	// Networks are like Hosts, for hosts that are written as IP addresses.
	Networks []Network

	ShortNames ShortNames
}

// A Network gives settings to a range of IP addresses.
type Network struct {
	Range    netip.Prefix
	Settings *Settings
}

// AddHost adds settings for a host. What was added for it earlier wins.
func (s *Spec) AddHost(host string, settings *Settings) {
	if s.Hosts == nil {
		s.Hosts = map[string]*Settings{}
	}
	s.Hosts[host] = s.Hosts[host].Over(settings)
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
	layers   []*Layer // These are Code and Files, without the empty ones.
	blocking []*Layer // These are the layers that block anything.
	defaults *Settings
	merged   *mergeCache
}

// New returns a Table that owns spec. The caller must not change spec afterwards.
func New(spec Spec) *Table {
	s := &state{Spec: spec, defaults: new(Settings), merged: new(mergeCache)}
	if !s.Code.Rules.empty() {
		s.layers = append(s.layers, &s.Code)
	}
	for i := range s.Files {
		if layer := &s.Files[i]; !layer.Rules.empty() || layer.Default != nil {
			s.layers = append(s.layers, layer)
		}
	}
	for _, layer := range s.layers {
		if layer.blocks() {
			s.blocking = append(s.blocking, layer)
		}
	}
	return &Table{s}
}

// Spec returns a copy of the Table's Spec, to build another Table on. Only the
// Code, Blocks and Overrides of the copy may be changed.
func (t *Table) Spec() Spec {
	if t == nil || t.state == nil {
		return Spec{}
	}
	spec := t.state.Spec
	spec.Code.Rules, spec.Blocks, spec.Overrides = spec.Code.Rules.clone(), spec.Blocks.clone(), spec.Overrides.clone()
	return spec
}

// Endpoints returns the hosts to ask, in order, and no two are equal. The registry
// is as regname.Host spells it, and a repository of Docker Hub has its "library/".
// The repository is empty for a request that has none, such as for the catalog.
//
// If nothing names the registry, the result is nil, nil: go straight to it with
// default settings. The error is a [*BlockedError] or a [*RewriteError].
func (t *Table) Endpoints(registry, repository string, purpose Purpose) ([]Endpoint, error) {
	if t == nil || t.state == nil {
		return nil, nil
	}
	s := t.state
	rules := s.rulesFor(make([]applied, 0, 4), registry, repository)
	if len(rules) > 0 && purpose != Direct {
		return s.pull(rules, registry, repository, purpose)
	}
	if source := s.blocker(registry, repository); source != "" {
		return nil, &BlockedError{Name: fullName(registry, repository), Source: source}
	}
	e := s.origin(nil, rules, registry, repository)
	if e.Settings = s.settings(&e); e.Settings == s.defaults && len(rules) == 0 {
		return nil, nil
	}
	return []Endpoint{e}, nil
}

// rulesFor appends each layer's rule for an image to rules. The one that
// decides which hosts are asked comes first.
func (s *state) rulesFor(rules []applied, registry, repository string) []applied {
	for _, layer := range s.layers {
		if rule := layer.find(registry, repository); rule.Rule != nil {
			rules = append(rules, rule)
		}
	}
	slices.SortStableFunc(rules, func(a, b applied) int { return b.rank() - a.rank() })
	return rules
}

// pull returns the endpoints of the first of the rules, without the blocked ones.
func (s *state) pull(rules []applied, registry, repository string, purpose Purpose) ([]Endpoint, error) {
	winner := rules[0]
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
		if source := s.blocker(e.Host, e.Repository); source != "" {
			blocker = source
			continue
		}
		if e.Settings = s.settings(&e); !slices.Contains(endpoints, e) {
			endpoints = append(endpoints, e)
		}
	}
	switch {
	case len(endpoints) > 0:
		return endpoints, nil
	case blocker != "":
		return nil, &BlockedError{Name: fullName(registry, repository), Source: blocker}
	case winner.port != "":
		return nil, &BlockedError{Name: fullName(registry, repository), Source: winner.Source, Cause: OtherPort}
	default:
		return nil, &BlockedError{Name: fullName(registry, repository), Source: winner.Source, Cause: NoCapableHost}
	}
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
		e.Settings = s.merged.over(e.Settings, own.Settings)
		if own.Host != "" && !placed {
			e.Host, e.Root, placed = own.Host, own.Root, true
		}
	}
	return e
}

// settings returns the endpoint's own settings together with those of its host.
func (s *state) settings(e *Endpoint) *Settings {
	host := registryAt(e.Host)
	var merged *Settings
	s.Overrides.each(host, e.Repository, func(override *Settings, m match) bool {
		if !m.otherPort() {
			merged = s.merged.over(merged, override)
		}
		return true
	})
	merged = s.merged.over(merged, e.Settings)
	merged = s.merged.over(merged, s.Hosts[host])
	return cmp.Or(s.merged.over(merged, s.network(host)), s.defaults)
}

func (s *state) network(host string) *Settings {
	if len(s.Networks) == 0 {
		return nil
	}
	if addr, ok := address(host); ok {
		for _, network := range s.Networks {
			if network.Range.Contains(addr) {
				return network.Settings
			}
		}
	}
	return nil
}

// Blocks reports whether the table blocks anything.
func (t *Table) Blocks() bool { return t != nil && t.state != nil && t.state.blocks() }

// BlockedBy returns the source that forbids contacting a name, or "" if none does.
func (t *Table) BlockedBy(host, repository string) string {
	if !t.Blocks() {
		return ""
	}
	return t.state.blocker(host, repository)
}

func (s *state) blocks() bool { return !s.Blocks.empty() || s.blocking != nil }

// blocker returns the source that forbids contacting a name, or "" if none does.
func (s *state) blocker(host, repository string) (source string) {
	if !s.blocks() {
		return ""
	}
	host = plainest(host)
	s.Blocks.each(host, repository, func(by string, m match) bool {
		if !m.otherPort() {
			source = by
		}
		return source == ""
	})
	if source != "" {
		return source
	}
	for _, layer := range s.blocking {
		if rule := layer.find(host, repository); rule.Rule != nil && rule.Blocked {
			return rule.Source
		}
	}
	return ""
}

func fullName(registry, repository string) string {
	if repository == "" {
		return registry
	}
	return registry + "/" + repository
}
