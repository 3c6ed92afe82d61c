// Package kube reads from a cluster on a provider's behalf, and explains what goes wrong.
package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
)

// AccountMaxAge is how long a ServiceAccount's annotations are trusted. With the
// chain's 30s of grace for an outage, a change takes effect within a minute.
const AccountMaxAge = 20 * time.Second

// Remote is embedded in a Reader for which each read is a request to the API server.
type Remote struct{}

func (Remote) remote() {}

// IsRemote reports whether reader embeds Remote.
func IsRemote(reader cluster.Reader) bool {
	_, ok := reader.(interface{ remote() })
	return ok
}

// Forbidden says which RBAC rule is missing.
func Forbidden(verb, resource, namespace string) string {
	return fmt.Sprintf("grant this process's ServiceAccount %q on %q in namespace %s", verb, resource, namespace)
}

// Failure explains an API error other than not found and forbidden.
func Failure(doing string, err error) *keychain.Error {
	if typed, ok := errs.AsType[*keychain.Error](err); ok {
		e := *typed
		e.Message = doing + ": " + e.Message
		return &e
	}
	fault := new(netfault.Progress).Classify(err)
	e := &keychain.Error{Reason: keychain.ProviderUnavailable, Message: "the API server failed while " + doing + ": " + fault.Text, Err: err}
	if fault.Kind == netfault.Timeout {
		e.Reason = keychain.ProviderTimeout
	}
	return e
}

// AccountName is how messages name a ServiceAccount.
func AccountName(namespace, name string) string { return "serviceaccount " + namespace + "/" + name }

// Account reads the workload's ServiceAccount. Where there is none, it returns
// false and the result to give. Not being allowed to read it is a failure: it may
// name an identity, and then no other may stand in.
func Account(ctx context.Context, reader cluster.Reader, w keychain.Workload) (cluster.ServiceAccount, keychain.Result, bool, error) {
	name := AccountName(w.Namespace, w.ServiceAccountName())
	none := keychain.Result{MaxAge: 5 * time.Second}
	if reader == nil {
		return cluster.ServiceAccount{}, none, false, &keychain.Error{
			Reason: keychain.InvalidConfig, Message: "there is no cluster to read " + name + " from", Hint: "set Cluster in the provider's options",
		}
	}
	account, err := reader.ServiceAccount(ctx, w.Namespace, w.ServiceAccountName())
	switch {
	case errors.Is(err, cluster.ErrNotFound):
		none.Notes = []string{name + " not found"}
		return account, none, false, nil
	case errors.Is(err, cluster.ErrForbidden):
		return account, none, false, &keychain.Error{
			Reason: keychain.ProviderDenied, Message: "reading " + name + " is forbidden", Hint: Forbidden("get", "serviceaccounts", w.Namespace), Err: err,
		}
	case err != nil:
		return account, none, false, Failure("reading "+name, err)
	}
	account.Namespace, account.Name = w.Namespace, w.ServiceAccountName()
	return account, none, true, nil
}

// Token requests a token for account, if reader is a TokenRequester too.
func Token(ctx context.Context, reader cluster.Reader, account cluster.ServiceAccount, audience string) (cluster.Token, error) {
	doing := "requesting a token for " + AccountName(account.Namespace, account.Name)
	requester, ok := reader.(cluster.TokenRequester)
	if !ok {
		return cluster.Token{}, &keychain.Error{
			Reason: keychain.InvalidConfig, Message: doing + ": the Cluster is not a cluster.TokenRequester", Hint: "use clientgo.New, or embed its result beside your Reader",
		}
	}
	token, err := requester.RequestToken(ctx, account, audience)
	switch {
	case errors.Is(err, cluster.ErrForbidden):
		return token, &keychain.Error{
			Reason: keychain.ProviderDenied, Message: doing + " is forbidden", Hint: Forbidden("create", "serviceaccounts/token", account.Namespace), Err: err,
		}
	case err != nil:
		return token, Failure(doing, err)
	case token.Value == "":
		return token, &keychain.Error{Reason: keychain.ProviderUnavailable, Message: doing + ": the answer holds none"}
	}
	return token, nil
}
