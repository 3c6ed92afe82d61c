package keychain

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/ctxchain/ctxchain/internal/kubename"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

// A Workload is who an image is pulled for. It needs a Namespace. Only in a Request,
// and in what Options.Allow is asked, does the zero value stand for the process itself.
type Workload struct {
	Namespace string
	// ServiceAccount is a name in Namespace. Empty means "default".
	ServiceAccount string
	// PullSecrets are names in Namespace. One of the form "namespace/name" is read
	// only where the operator allows it, with pullsecrets.Options.Grants.
	PullSecrets []string

	// SkipServiceAccount leaves the ServiceAccount unread, with its secrets and its identity.
	SkipServiceAccount bool
	// UseMountSecrets adds the secrets in the ServiceAccount's "secrets" list.
	UseMountSecrets bool
	// IgnorePullSecrets drops PullSecrets and the ServiceAccount's imagePullSecrets.
	IgnorePullSecrets bool
}

// IsZero reports whether w is the process itself.
func (w Workload) IsZero() bool {
	return w.Namespace == "" && w.ServiceAccount == "" && len(w.PullSecrets) == 0 &&
		!w.SkipServiceAccount && !w.UseMountSecrets && !w.IgnorePullSecrets
}

// ServiceAccountName returns the ServiceAccount that w runs as, or "" if there is none to read.
func (w Workload) ServiceAccountName() string {
	if w.Namespace == "" || w.SkipServiceAccount {
		return ""
	}
	return w.defaultedAccount()
}

func (w Workload) defaultedAccount() string { return cmp.Or(w.ServiceAccount, "default") }

// Key returns a hash, in hex, that is equal only for workloads that may
// share results. It is empty for the process itself.
func (w Workload) Key() string {
	if w.IsZero() {
		return ""
	}
	// The ServiceAccount counts even if it is not read, since a provider may grant access by its name.
	text := fmt.Appendf(nil, "%q %q %q %t %t %t", w.Namespace, w.defaultedAccount(), w.PullSecrets, w.SkipServiceAccount, w.UseMountSecrets, w.IgnorePullSecrets)
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

func (w Workload) validate() *Error {
	var problem string
	switch account := w.ServiceAccountName(); {
	case w.Namespace == "":
		problem = "the Workload has no Namespace"
	case !kubename.Valid(w.Namespace):
		problem = fmt.Sprintf("the Workload's Namespace %q is not a Kubernetes name", scrub.Name(w.Namespace))
	case account != "" && !kubename.Valid(account):
		problem = fmt.Sprintf("the Workload's ServiceAccount %q is not a Kubernetes name", scrub.Name(account))
	default:
		return nil
	}
	return (&Error{Reason: InvalidConfig, Message: problem}).ShowToTenant()
}
