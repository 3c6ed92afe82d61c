package resolve_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
	"github.com/ctxchain/ctxchain/resolve"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	host     = "reg.example"
	image    = host + "/team/app:v1"
	password = keychaintest.SecretMark + "-password"
	sha      = "sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
)

// A world has a registry with one private image, and a cluster whose secrets are the only credentials.
type world struct {
	*keychaintest.Network
	registry *keychaintest.Registry
	digest   string
	cluster  *rig.Cluster
	chain    *keychain.Chain
	root     *resolve.Resolver
}

func newWorld(t *testing.T, opts keychaintest.RegistryOptions) *world {
	w := &world{Network: rig.Network(t), cluster: new(rig.Cluster)}
	w.registry = w.Registry(host, opts)
	w.registry.AddUser("alice", password, keychaintest.CanPull)
	w.cluster.Annotate("a/default")
	w.digest = w.registry.Push("team/app:v1")
	w.chain, w.root = rig.Start(t, w.Network, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: w.cluster}))
	return w
}

// with gives namespace "a" a secret for each login, named after its user and good for any host.
func (w *world) with(logins ...string) keychain.Workload {
	workload := keychain.Workload{Namespace: "a"}
	for _, login := range logins {
		user, _, _ := strings.Cut(login, ":")
		w.cluster.SetSecret("a/"+user, rig.Auths("*.*", login, "*.*:5000", login, "10.0.0.1", login))
		workload.PullSecrets = append(workload.PullSecrets, user)
	}
	return workload
}

func (w *world) alice() *resolve.Resolver { return w.root.For(w.with("alice:" + password)) }

// serve replaces the registry with one that needs no login, and whose manifests come from handler.
func (w *world) serve(address string, handler http.HandlerFunc) *keychaintest.Server {
	return w.Serve(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			handler(rw, r)
		}
	}), address)
}

func bothAuths(t *testing.T, test func(*testing.T, *world)) {
	for name, opts := range map[string]keychaintest.RegistryOptions{"bearer": {}, "basic": {Basic: true}} {
		t.Run(name, func(t *testing.T) { test(t, newWorld(t, opts)) })
	}
}

// seen returns the server's requests from the nth on, as "METHOD path".
func seen(s *keychaintest.Server, n int) (lines []string) {
	for _, r := range s.Requests()[n:] {
		lines = append(lines, r.Method+" "+r.Path)
	}
	return lines
}

// seenAt is seen for the requests whose path contains part.
func seenAt(s *keychaintest.Server, part string) []string {
	return slices.DeleteFunc(seen(s, 0), func(line string) bool { return !strings.Contains(line, part) })
}

func noCredentialReached(t *testing.T, s *keychaintest.Server) {
	t.Helper()
	if s.Count() == 0 {
		t.Fatal("the server saw no request at all")
	}
	for _, r := range s.Requests() {
		rig.Equal(t, "Authorization of "+r.Path, r.Header.Get("Authorization"), "")
	}
}
