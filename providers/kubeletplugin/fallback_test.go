package kubeletplugin_test

import (
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
)

// The plugin gives the password in its environment, whatever token it is given.
func TestPluginThatMayFallBackIsTheProcess(t *testing.T) {
	optional := strings.Replace(withToken, "      requiredServiceAccountAnnotationKeys: [role]\n", "", 1)
	for name, tt := range map[string]struct {
		config, role string
		isolate      bool
		logins       int
	}{
		"with no required annotation":          {optional, "own", false, 1},
		"with none, and isolated":              {optional, "own", true, 0},
		"with one, and isolated":               {withToken, "own", true, 1},
		"with one that is empty, and isolated": {withToken, "", true, 0},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, tt.config, perRegistry)
			n.cluster.Annotate("a/default", "role", tt.role)
			logins, _ := rig.Logins(t, rig.Chain(t, keychain.Options{IsolateWorkloads: tt.isolate}, n.load()...).For(keychain.Workload{Namespace: "a"}), app)
			rig.Equal(t, "logins", len(logins), tt.logins)
		})
	}
	t.Run("and still answers for each workload", func(t *testing.T) {
		n := newNode(t, optional, perRegistry)
		chain := n.chain()
		for _, namespace := range []string{"a", "b"} {
			n.cluster.Annotate(namespace + "/default")
			_, err := rig.Logins(t, chain.For(keychain.Workload{Namespace: namespace}), app)
			rig.Error(t, err, keychain.Unauthorized, "for serviceaccount "+namespace+"/default")
		}
		rig.Equal(t, "runs", len(n.requests()), 2)
	})
}
