package differential

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/differential/gennode"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// A nodeConfig is a generated node of one format.
type nodeConfig interface {
	Files() gennode.Files
	Common() *gennode.Node
}

// A nodeComparison gives the same node to a peer and to ctxchain.
type nodeComparison[C nodeConfig] struct {
	count    int
	generate func(*rand.Rand) C
	// options and peer get the directory that holds the node's files.
	options func(c C, dir string) hosts.Options
	peer    func(t *testing.T, c C, dir string) pull

	rewrites   []rewrite[C]
	exceptions []exception[C]
}

// A rewrite is an intended difference in what a configuration means. It changes a
// node into one that says to the peer what the original says to ctxchain. The
// results must then be equal, so ctxchain also fails if it loses the difference.
type rewrite[C nodeConfig] struct {
	name  string
	apply func(C)
}

// An exception is an intended difference that no configuration can express. Where it
// applies, it corrects that one detail of the peer's result and reports true.
type exception[C nodeConfig] struct {
	name  string
	apply func(c C, peer *pull, ours pull) bool
}

// A pull is how one side's lookup went.
type pull struct {
	digest string
	err    error
	visits []gennode.Visit
	// loadFailed is set if hosts.Load refused the files.
	loadFailed bool
}

// firstVisits leaves out repeats, since each client retries and reconnects in its own way.
func (p pull) firstVisits() []gennode.Visit {
	var first []gennode.Visit
	for _, v := range p.visits {
		if !slices.Contains(first, v) {
			first = append(first, v)
		}
	}
	return first
}

// requests returns the requests for manifests, without immediate retries.
func (p pull) requests() []gennode.Visit {
	return slices.Compact(slices.DeleteFunc(slices.Clone(p.visits), func(v gennode.Visit) bool { return v.Path == "" }))
}

func (p pull) equal(other pull) bool {
	return p.digest == other.digest && slices.Equal(p.firstVisits(), other.firstVisits())
}

func (p pull) String() string {
	var b strings.Builder
	for _, v := range slices.Compact(slices.Clone(p.visits)) {
		fmt.Fprintf(&b, "\t%v\n", v)
	}
	return b.String() + "\t" + cmp.Or(p.digest, fmt.Sprint(p.err))
}

// check runs the comparison on every generated node.
func (nc nodeComparison[C]) check(t *testing.T) {
	var total, resolved, severalHosts int
	var failed []int
	var reports []string
	seen := map[string]int{}
	for n, random := range cases(nc.count) {
		c := nc.generate(random)
		image, files, servers := c.Common().Image, c.Files(), maps.Clone(c.Common().Servers)
		ours := inDir(t, files, func(dir string) pull { return ourPull(t, c.Common(), nc.options(c, dir)) })
		looped := len(ours.visits) > gennode.MaxVisits
		ours, triedAnonymously := withoutAnonymousRepeats(ours)
		peer, differences := nc.expect(t, c, ours)
		if triedAnonymously {
			differences = append(differences, "a host that fails with its login is asked anonymously too")
		}
		for _, name := range differences {
			seen[name]++
		}
		if total++; ours.digest != "" {
			resolved++
		}
		if slices.ContainsFunc(ours.visits, func(v gennode.Visit) bool { return v.Host != ours.visits[0].Host }) {
			severalHosts++
		}
		returned, needless := returnsToHost(servers, peer, ours)
		if returned {
			seen["a host with a passing fault is asked again after the last host"]++
		}

		visited := func(host string) bool {
			return slices.ContainsFunc(slices.Concat(peer.visits, ours.visits), func(v gennode.Visit) bool { return gennode.Usual(v.Host) == host })
		}
		report := fmt.Sprintf("seed %d, case %d: %v\n%vthe servers:\n%sthe peer, after the intended differences %q:\n%v\nctxchain:\n%v\nto run it alone: %s",
			*seed, n, image, files, servers.Describe(visited), differences, peer, ours, rerun(t, n))
		if looped || needless || !ours.equal(peer) {
			failed, reports = append(failed, n), append(reports, report)
		} else if *onlyCase >= 0 {
			t.Log(report)
		}
	}

	// Failures are reported last, because synctest.Test stops a test that has failed.
	slices.SortStableFunc(reports, func(a, b string) int { return len(a) - len(b) })
	for _, report := range reports[:min(len(reports), 3)] {
		t.Error(report)
	}
	t.Logf("seed %d, %d cases: ctxchain resolves %d, asks several hosts in %d, and is wrong in %d %v", *seed, total, resolved, severalHosts, len(failed), failed)
	for _, name := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%5d: %s", seen[name], name)
	}
	// A small sample may fall short by chance.
	if total >= 100 && min(resolved, severalHosts) < total/6 {
		t.Error("too few cases resolve or reach a second host, so the test shows too little")
	}
}

// expect returns what ctxchain should have done, and the names of the intended
// differences by which that departs from what the peer does. It changes c.
func (nc nodeComparison[C]) expect(t *testing.T, c C, ours pull) (want pull, differences []string) {
	run := func() pull { return inDir(t, c.Files(), func(dir string) pull { return nc.peer(t, c, dir) }) }
	want = run()
	for _, r := range nc.rewrites {
		node := c.Common()
		image, files, servers := node.Image, c.Files(), maps.Clone(node.Servers)
		if r.apply(c); image == node.Image && maps.Equal(files, c.Files()) && maps.Equal(servers, node.Servers) {
			continue
		}
		before := want
		if want = run(); !want.equal(before) {
			differences = append(differences, r.name)
		}
	}
	for _, e := range nc.exceptions {
		if e.apply(c, &want, ours) {
			differences = append(differences, e.name)
		}
	}
	return want, differences
}

// withoutAnonymousRepeats leaves out each request that repeats the one before it with an anonymous token.
func withoutAnonymousRepeats(p pull) (_ pull, found bool) {
	var kept []gennode.Visit
	var last gennode.Visit
	for _, v := range p.visits {
		same := v
		same.Login = last.Login
		if same == last && v != last && !strings.Contains(v.Login, "user=") {
			found = true
			continue
		}
		if kept = append(kept, v); v.Path != "" {
			last = v
		}
	}
	p.visits = kept
	return p, found
}

// returnsToHost reports whether ctxchain has come back to a request more often than
// the peer, and whether it did so needlessly, at a server with no passing fault.
func returnsToHost(servers gennode.Servers, peer, ours pull) (returned, needless bool) {
	turns := map[gennode.Visit]int{}
	for _, v := range peer.requests() {
		turns[v]++
	}
	for _, v := range ours.requests() {
		if turns[v]--; turns[v] < 0 {
			returned, needless = true, needless || !servers[gennode.Usual(v.Host)].Passing()
		}
	}
	return returned && !needless, needless
}

// inDir runs f in a new directory that has the files.
func inDir(t *testing.T, files gennode.Files, f func(dir string) pull) pull {
	dir, err := os.MkdirTemp("", "node") // A long run would leave too much for t.TempDir to remove.
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if err := files.Write(dir); err != nil {
		t.Fatal(err)
	}
	return f(dir)
}

// hubIndex is the exception that applies to every peer.
func hubIndex[C nodeConfig]() exception[C] {
	return exception[C]{"Docker Hub is contacted as " + gennode.HubIndex, func(_ C, peer *pull, _ pull) (applies bool) {
		for i, v := range peer.visits {
			if v.Host == gennode.HubAPI {
				peer.visits[i].Host, applies = gennode.HubIndex, true
			}
		}
		return applies
	}}
}
