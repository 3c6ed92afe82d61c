package authfile

import (
	"cmp"
	"slices"
	"strings"
)

// A Match is an entry that applies to a repository. File is the position of its
// file among those passed to Kubelet.
type Match struct {
	*Entry
	File int

	alone bool // no other entry of its file matches
}

// Source is like [Entry.Source], but a glob of hosts also goes without saying if it is the file's only match.
func (m Match) Source(file string) string {
	if m.alone && m.key.path == "" {
		return file
	}
	return m.Entry.Source(file)
}

// Kubelet returns the entries that the kubelet would try for repo, which must be
// in the form that regname.Of returns. The order is the kubelet's: keys in
// descending order, so longer paths come first, and equal keys in the order of
// files. One difference is that a key which matches only part of a path segment
// ("r.example/team" for "r.example/team-b") comes last.
//
// See https://kubernetes.io/docs/concepts/containers/images/#config-json.
func Kubelet(repo string, files ...*File) []Match {
	host, path := splitRepo(repo)
	var matches []Match
	for i, f := range files {
		before := len(matches)
		for _, e := range f.entries {
			if !e.isEmpty() && e.key.isPrefixOfPath(path) && e.key.coversHost(host) {
				matches = append(matches, Match{Entry: e, File: i})
			}
		}
		if len(matches) == before+1 {
			matches[before].alone = true
		}
	}
	slices.SortStableFunc(matches, func(a, b Match) int {
		return cmp.Or(
			trueFirst(a.key.coversPath(path), b.key.coversPath(path)),
			strings.Compare(b.key.sortKey(), a.key.sortKey()),
		)
	})
	return matches
}

// A Pattern is one item of matchImages in the configuration of a kubelet
// credential provider plugin. See
// https://kubernetes.io/docs/tasks/administer-cluster/kubelet-credential-provider/.
type Pattern struct{ key key }

// ParsePattern parses s. It reports false if s is not a registry name or glob.
func ParsePattern(s string) (Pattern, bool) {
	k, ok := parseKey(s)
	return Pattern{k}, ok
}

// IsGlob reports whether the host of p contains a "*".
func (p Pattern) IsGlob() bool { return p.key.isGlob() }

// Matches reports whether p applies to repo, by the same rules as [Kubelet].
func (p Pattern) Matches(repo string) bool {
	host, path := splitRepo(repo)
	return p.key.isPrefixOfPath(path) && p.key.coversHost(host)
}

// Docker returns the entries that apply to repo in a Docker or Podman file, the
// most specific first. A key with a scheme covers its whole host. A key without
// one covers its path, by whole segments. Globs never match.
//
// See
// https://github.com/containers/image/blob/main/docs/containers-auth.json.5.md.
func (f *File) Docker(repo string) []*Entry {
	host, path := splitRepo(repo)
	matches := slices.DeleteFunc(slices.Clone(f.entries), func(e *Entry) bool {
		return e.key.host != host || e.key.isGlob() || e.isEmpty() || e.key.depth(path) < 0
	})
	// If several keys mean the same, the one that Docker itself looks up comes first.
	isDockers := func(e *Entry) bool { return e.Key == serverName(host+path[:e.key.depth(path)]) }
	slices.SortStableFunc(matches, func(a, b *Entry) int {
		return cmp.Or(
			b.key.depth(path)-a.key.depth(path),
			trueFirst(isDockers(a), isDockers(b)),
			trueFirst(a.key.coversPath(path), b.key.coversPath(path)),
		)
	})
	return matches
}

// Helper returns the credential helper for repo: the most specific one in
// credHelpers, or else credsStore. It reports false if there is none. See
// https://docs.docker.com/reference/cli/docker/login/#credential-helpers.
func (f *File) Helper(repo string) (Helper, bool) {
	host, _ := splitRepo(repo)
	var stored []string
	for _, e := range f.entries {
		if e.isEmpty() && e.key.host == host && e.key.path == "" { // Docker Desktop keeps its own tokens under paths of Docker Hub
			stored = append(stored, e.Key)
		}
	}
	h := Helper{Name: f.credsStore, Named: stored != nil}
	for end := len(repo); end >= 0; end = strings.LastIndexByte(repo[:end], '/') {
		if named, ok := f.helpers[repo[:end]]; ok {
			h = named // an empty name opts out of credsStore
			break
		}
	}
	if !h.Named {
		return DefaultHelper(h.Name, repo), h.Name != ""
	}
	// The file's own spellings come first. Of those, Docker would ask for its usual one.
	slices.SortStableFunc(stored, func(a, b string) int { return trueFirst(a == serverName(host), b == serverName(host)) })
	servers := slices.Concat(h.Servers, stored, usualNames(host))
	h.Servers = nil
	for _, server := range servers {
		if !slices.Contains(h.Servers, server) && len(h.Servers) < maxServers {
			h.Servers = append(h.Servers, server)
		}
	}
	return h, h.Name != ""
}

// maxServers bounds how often a helper is run for one host.
const maxServers = 6

// DefaultHelper returns how to ask a helper that serves all hosts for the login to repo.
func DefaultHelper(name, repo string) Helper {
	host, _ := splitRepo(repo)
	return Helper{Name: name, Servers: usualNames(host)}
}

// Near returns a key that the user probably meant for repo, to show in a hint when
// nothing matched. The key matches the host of repo, and either has a path or is a
// glob.
func (f *File) Near(repo string) (string, bool) {
	host, _ := splitRepo(repo)
	for _, e := range f.entries {
		if !e.isEmpty() && e.key.coversHost(host) && (e.key.path != "" || e.key.isGlob()) {
			return e.Key, true
		}
	}
	return "", false
}

// trueFirst is a comparison function that sorts true before false.
func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
