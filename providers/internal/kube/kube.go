// Package kube reads from a cluster on a provider's behalf, and explains what goes wrong.
package kube

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
)

// AccountMaxAge is how long a ServiceAccount's annotations are trusted. With the
// chain's 30s of grace for an outage, a change takes effect within a minute.
const AccountMaxAge = 20 * time.Second

type requestsKey struct{}

// CountRequests returns a context for calls of a Reader, and the count of the requests that those make to
// the API server. It travels in the context, so that the count is right through any wrapper of the Reader.
func CountRequests(ctx context.Context) (context.Context, *atomic.Int32) {
	count := new(atomic.Int32)
	return context.WithValue(ctx, requestsKey{}, count), count
}

// NoteRequest is called by a Reader for each request that it makes to the API server.
func NoteRequest(ctx context.Context) {
	if count, ok := ctx.Value(requestsKey{}).(*atomic.Int32); ok {
		count.Add(1)
	}
}

// AskOperator is a tenant's hint for a failure that only the operator can mend.
const AskOperator = "ask the operator, whose log has the cause"

// Forbidden says which RBAC rule is missing.
func Forbidden(verb, resource, namespace string) string {
	return fmt.Sprintf("grant this process's ServiceAccount %q on %q in namespace %s", verb, resource, namespace)
}

// Failure explains an API error other than not found and forbidden.
func Failure(doing string, err error) *keychain.Error {
	tenant := keychain.TenantText{Message: doing + " failed", Hint: AskOperator}
	if typed, ok := errs.AsType[*keychain.Error](err); ok {
		e := *typed
		e.Message, e.Tenant = doing+": "+e.Message, tenant
		return &e
	}
	fault := new(netfault.Progress).Classify(err)
	e := &keychain.Error{Reason: keychain.ProviderUnavailable, Message: "the API server failed while " + doing + ": " + fault.Text, Tenant: tenant, Err: err}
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
			Tenant: keychain.TenantText{Message: "reading " + name + " is forbidden", Hint: AskOperator},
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
			Tenant: keychain.TenantText{Message: doing + " is forbidden", Hint: AskOperator},
		}
	case err != nil:
		return token, Failure(doing, err)
	case token.Value == "":
		return token, &keychain.Error{Reason: keychain.ProviderUnavailable, Message: doing + ": the answer holds none"}
	}
	return token, nil
}
