package resolve_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
	"github.com/ctxchain/ctxchain/resolve"
)

// The logins of a simulation. Both goodLogin and otherLogin get a token, but only the first may pull.
var (
	goodLogin  = authn.AuthConfig{Username: "good", Password: memhttp.Password}
	otherLogin = authn.AuthConfig{Username: "other", Password: memhttp.Password}
	staleLogin = authn.AuthConfig{Username: "stale", Password: "no-longer-right"}
)

// A simulation is a network in memory, on a fake clock. Until a test prepends
// rules of its own, every host is a memhttp.TokenRegistry.
type simulation struct {
	*memhttp.Transport
	cluster *rig.Cluster
	chain   *keychain.Chain
}

// simulate runs a subtest in a simulation of its own.
func simulate(t *testing.T, name string, test func(*testing.T, *simulation)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := &simulation{Transport: memhttp.New(memhttp.TokenRegistry(memhttp.Manifest)...), cluster: new(rig.Cluster)}
			s.chain = rig.Chain(t, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: s.cluster}))
			test(t, s)
		})
	})
}

// workload returns one whose secrets s1, s2 and so on hold the logins, for every registry that the tests name.
func (s *simulation) workload(namespace string, logins ...authn.AuthConfig) keychain.Workload {
	s.cluster.Annotate(namespace + "/default")
	w := keychain.Workload{Namespace: namespace}
	for i, login := range logins {
		name := fmt.Sprint("s", i+1)
		entry := map[string]string{"username": login.Username, "password": login.Password, "identitytoken": login.IdentityToken}
		config, _ := json.Marshal(map[string]map[string]map[string]string{"auths": {"*.example": entry, "10.*.*.*": entry, "127.0.0.1": entry}}) // it holds only strings
		s.cluster.SetSecret(namespace+"/"+name, string(config))
		w.PullSecrets = append(w.PullSecrets, name)
	}
	return w
}

// resolver returns a new resolver for a workload that has the logins.
func (s *simulation) resolver(logins ...authn.AuthConfig) *resolve.Resolver {
	return s.resolverWith(resolve.Options{}, logins...)
}

func (s *simulation) resolverWith(opts resolve.Options, logins ...authn.AuthConfig) *resolve.Resolver {
	opts.Transport = s.Transport
	return resolve.New(s.chain, opts).For(s.workload("a", logins...))
}

// wantNone fails the test if text has any of the parts.
func wantNone(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("want no %q in:\n%s", part, text)
		}
	}
}
