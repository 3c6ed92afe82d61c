package resolve

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/keychain"
)

// nodeHints has what to change on a node, for each runtime and kind of failure. HOST stands for
// the host that has failed, and PLACE for the directory or file that has the registry's settings.
var nodeHints = map[node.Family]map[netfault.Kind]string{
	node.Containerd: {
		netfault.IssuerMissing:     "have the server send its intermediate certificate too; if a private root has signed it, put that on the node as PLACE/ca.crt",
		netfault.Untrusted:         "if it uses a private CA, put that CA's certificate on the node as PLACE/ca.crt, and name it as ca if there is a hosts.toml beside it",
		netfault.ClientCertificate: "put a client certificate on the node as PLACE/client.cert and client.key, and name them as client if there is a hosts.toml beside them",
		netfault.PlainHTTP:         `if the registry is meant to have no TLS, write server = "http://HOST" into PLACE/hosts.toml on the node`,
		netfault.DNS:               "check the name, and that the node's own DNS knows it; a node does not use the cluster's",
	},
	node.CRIO: {
		netfault.IssuerMissing:     "have the server send its intermediate certificate too; if a private root has signed it, put that on the node as /etc/containers/certs.d/HOST/ca.crt",
		netfault.Untrusted:         "if it uses a private CA, put that CA's certificate on the node as /etc/containers/certs.d/HOST/ca.crt",
		netfault.ClientCertificate: "put a client certificate on the node as /etc/containers/certs.d/HOST/client.cert and client.key",
		netfault.PlainHTTP:         `if the registry is meant to have no TLS, give PLACE on the node a [[registry]] table with location = "HOST" and insecure = true`,
		netfault.DNS:               "check the name, and that the node's own DNS knows it; a node does not use the cluster's",
	},
}

// adviseForNode gives a failure the hint that would mend the node's pull, in place of one that would only change ours.
func (p *nodePulls) adviseForNode(failure *keychain.Error) {
	kind := netfault.Other
	if fault, ok := errs.AsType[*netfault.Fault](failure); ok {
		kind = fault.Kind
	}
	if failure.HintKind == hint.ClientCertificate {
		kind = netfault.ClientCertificate
	}
	i := slices.IndexFunc(p.best().fetching, func(h *nodeHost) bool { return h.Host == failure.Host && h.Mirror })
	switch text := nodeHints[p.rules.Family][kind]; {
	case text != "" && i >= 0:
		failure.Hint, failure.HintKind = fmt.Sprintf("correct the address, scheme or certificates of the mirror %s in %s on the node", failure.Host, p.place()), ""
	case text != "":
		failure.Hint, failure.HintKind = p.fill(text), ""
	case p.rules.StaysWithHost && i >= 0 && p.best().progress() == manifestRead && failure.Reason != keychain.InvalidImage:
		failure.Hint = fmt.Sprintf("copy the whole image to the mirror %s, or take that out of %s on the node; CRI-O asks no other host once it has the manifest", failure.Host, p.place())
	}
}

// blameIgnored names the settings that the runtime passes over in the failure, if they would help, or may.
func (p *nodePulls) blameIgnored(outcome *nodeOutcome, wouldHelp bool) {
	mayHelp := p.best().progress() < manifestRead && outcome.NearTags == nil
	for _, ignored := range slices.Backward(p.view.Ignored) {
		if wouldHelp || (ignored.Unread && mayHelp) {
			outcome.failure.Message += "; " + ignored.Cause
			outcome.failure.Hint, outcome.failure.HintKind = ignored.Fix, hint.NodeSetting
		}
	}
}

func (p *nodePulls) place() string {
	if p.rules.Family == node.CRIO {
		return cmp.Or(p.view.Place, "/etc/containers/registries.conf")
	}
	return cmp.Or(p.view.Place, filepath.Join(node.DefaultConfigPaths[0], p.host))
}

func (p *nodePulls) fill(text string) string {
	switch {
	case p.rules.Family == node.Containerd && strings.HasSuffix(p.view.Place, ".yaml") && strings.Contains(text, "PLACE"):
		text = `give HOST its scheme under mirrors, or its certificates under configs, in PLACE on the node, and restart k3s or RKE2`
	case p.rules.Family == node.Containerd && p.view.Place == "" && strings.Contains(text, "PLACE"):
		text += "; config_path in containerd's config.toml must be " + node.DefaultConfigPaths[0]
	}
	return strings.NewReplacer("HOST", p.host, "PLACE", p.place()).Replace(text)
}
