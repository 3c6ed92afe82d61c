package kubeletplugin

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/internal/kube"
)

// A caller is whom a plugin is run for: the node, or a ServiceAccount.
type caller struct {
	source      string
	key         string // all that the plugin's answer may depend on; empty for the node
	account     *cluster.ServiceAccount
	annotations map[string]string
}

// callerFor returns notes instead where the plugin is not for this ServiceAccount.
func (p *plugin) callerFor(w keychain.Workload, account cluster.ServiceAccount) (caller, []string) {
	name := kube.AccountName(account.Namespace, account.Name)
	annotations := map[string]string{}
	for _, key := range slices.Concat(p.token.RequiredServiceAccountAnnotationKeys, p.token.OptionalServiceAccountAnnotationKeys) {
		value, ok := account.Annotations[key]
		// An empty value names no identity, so the plugin would fall back on the process's.
		if strings.TrimSpace(value) == "" && slices.Contains(p.token.RequiredServiceAccountAnnotationKeys, key) {
			return caller{}, []string{name + " has no annotation " + key}
		}
		if ok {
			annotations[key] = value
		}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", w.Key(), account.UID, annotations)) // fmt sorts a map
	return caller{source: "plugin " + p.name + " for " + name, key: string(sum[:]), account: &account, annotations: annotations}, nil
}
