package route

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

// A Layer holds the rules of one format. At most one of them applies to an image.
type Layer struct {
	// Rules are matched by longest prefix.
	Rules Index[*Rule]
	// Default applies if no prefix matches. It may be nil.
	Default *Rule
}

// A Rule says where the repositories under one prefix are found.
type Rule struct {
	// Source names the file, for errors.
	Source string
	// Targets are asked in order. The registry itself is asked only if it is among them.
	Targets []Target
	// Invalid, unless it is nil, is why Source cannot be used. It is the error of every name to which this rule applies.
	Invalid error
	// Blocked forbids contacting any name to which this rule applies.
	Blocked bool
	// CatchAll marks a rule that was not written for this registry in particular.
	CatchAll bool
	// AnyPort makes a prefix without a port match on every port, as it does
	// in registries.conf. An image with a port then gets only the targets without
	// a Host. Podman would add that port to each Host, which would let the image's
	// author choose a port of the operator's mirror.
	AnyPort bool
}

// A Target is one of a rule's hosts, before it is applied to an image.
type Target struct {
	// Host is the host[:port] to contact, as regname.Host spells it, except that
	// it keeps port 443 for plain HTTP. If it is empty, the target is the image's
	// own registry and repository, and Root, Path and Rewrites are unused.
	Host string
	// Root is the path of the API root.
	Root string
	// Path takes the place of the prefix's path in the repository.
	Path string
	// Rewrites are tried in order, and the first that changes the repository is used.
	Rewrites []Rewrite
	// AddLibrary treats the result as an image's name, in which a repository of
	// Docker Hub with one segment is in "library/". containerd sends it as it is.
	AddLibrary bool
	// Namespace is a fixed value for ns.
	Namespace string
	// NameRegistry sends the image's registry as ns, unless Host is that registry.
	NameRegistry bool
	// Serves lists what the target may be asked for. Direct counts only if
	// the target is the image's own registry.
	Serves Purpose
	// Replaces marks a rule's last target as the registry's stand-in, which has all that the registry would.
	Replaces bool
	// Settings may be nil.
	Settings *Settings
}

// A Rewrite replaces each match of Pattern in a repository, as Regexp.ReplaceAllString does.
type Rewrite struct {
	Pattern     *regexp.Regexp
	Replacement string
}

// An applied is a rule together with the way that it matched an image.
type applied struct {
	*Rule
	match
}

func (l Layer) find(host, repository string) applied {
	for _, m := range matches(host, repository) {
		switch rule := l.Rules[m.Prefix]; {
		case rule != nil && rule.AnyPort:
			return applied{rule, m}
		case rule != nil && !m.otherPort():
			return applied{rule, match{rest: m.rest}}
		}
	}
	return applied{l.Default, match{rest: repository}}
}

// rank orders the rules of different layers. The highest decides which hosts are asked.
func (a applied) rank() int {
	const onlyTheRegistry, catchAll, named = 1, 2, 3
	forAnotherPort := a.port != "" && a.Targets[len(a.Targets)-1].Host == ""
	switch {
	case forAnotherPort, !slices.ContainsFunc(a.Targets, func(t Target) bool { return t.Host != "" }):
		return onlyTheRegistry
	case a.CatchAll:
		return catchAll
	}
	return named
}

// own returns the target through which the rule reaches the registry itself,
// or nil. If there are several, it prefers the first that takes pushes.
func (r *Rule) own(registry string) *Target {
	var first *Target
	for i := range r.Targets {
		target := &r.Targets[i]
		if target.Host != "" && regname.Host(target.Host) != registry {
			continue
		}
		if target.Serves.has(Direct) {
			return target
		}
		first = cmp.Or(first, target)
	}
	return first
}

// endpoint applies a target that has a Host to an image.
func (a applied) endpoint(target *Target, registry, repository string) (Endpoint, error) {
	e := Endpoint{
		Host:       target.Host,
		Root:       target.Root,
		Repository: target.rename(a.rest),
		Namespace:  target.Namespace,
		Settings:   target.Settings,
	}
	if e.Repository != repository && !ValidRepository(e.Repository) {
		return Endpoint{}, fmt.Errorf("%s rewrites %s to %q, which is not a valid repository", a.Source, fullName(registry, repository), scrub.Name(e.Host+"/"+e.Repository))
	}
	e.Mirror = regname.Host(e.Host) != registry
	if e.Mirror && target.NameRegistry {
		e.Namespace = Written(registry)
	}
	if target.AddLibrary {
		e.Repository = Library(e.Host, e.Repository)
	}
	return e, nil
}

// rename returns the target's name for what is left of a repository below the rule's prefix.
func (t *Target) rename(rest string) string {
	if t.Path != "" && rest != "" {
		return t.Path + "/" + rest
	}
	for _, rewrite := range t.Rewrites {
		if renamed := rewrite.Pattern.ReplaceAllString(rest, rewrite.Replacement); renamed != rest {
			return strings.Join(strings.FieldsFunc(renamed, func(r rune) bool { return r == '/' }), "/") // containerd drops empty segments
		}
	}
	return t.Path + rest
}
