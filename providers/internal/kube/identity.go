package kube

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/internal/cause"
)

// An Identity is the cloud identity that a ServiceAccount's annotations name.
type Identity struct {
	// Name covers all that the annotations chose, and nothing that the operator did, since a tenant reads it: "role arn:aws:iam::...".
	Name string
	// Exchange gets a registry credential, with a token that it asks for.
	Exchange func(ctx context.Context, token TokenFunc) (keychain.Credential, error)
}

// A TokenFunc returns a token of the ServiceAccount.
type TokenFunc func(ctx context.Context, audience string) (string, error)

// An IdentityProvider gives each workload the cloud identity of its own
// ServiceAccount. A cloud supplies what differs.
type IdentityProvider struct {
	// Own is the provider of the process's identity. It says which hosts are the cloud's.
	Own     keychain.Provider
	Cluster cluster.Reader
	// Parse returns nil for a ServiceAccount that is not annotated.
	Parse func(keychain.Request, Annotations) (*Identity, error)
}

// Name is the cloud's, with "-workload".
func (p *IdentityProvider) Name() string { return p.Own.Name() + "-workload" }

// Match makes the scope Required, so that a failure never falls back to the process's identity.
func (p *IdentityProvider) Match(req keychain.Request) (keychain.Scope, bool) {
	if req.Workload.ServiceAccountName() == "" {
		return keychain.Scope{}, false
	}
	scope, ok := p.Own.Match(req)
	return keychain.Scope{Key: scope.Key, Need: keychain.Required, Health: scope.Health}, ok
}

// Fetch reads the ServiceAccount, and exchanges a token only if that has changed.
func (p *IdentityProvider) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	account, none, found, err := Account(ctx, p.Cluster, req.Workload)
	if !found {
		return none, err
	}
	identity, err := p.Parse(req, Annotations{account})
	if identity == nil {
		return none, err
	}
	version := account.UID + " " + identity.Name
	if req.Previous.Version == version {
		return req.Previous, nil
	}
	credential, err := identity.Exchange(ctx, func(ctx context.Context, audience string) (string, error) {
		token, err := Token(ctx, p.Cluster, account, audience)
		return token.Value, err
	})
	if failure, ok := errs.AsType[*keychain.Error](err); ok {
		// Another scope may succeed just by confirming its cached credential. That does
		// not show that an exchange would work.
		failure = cause.ForThisScope(failure)
		err = explainToTenant(failure, identity)
	}
	if err != nil {
		return keychain.Result{}, err
	}
	credential.Source = identity.Name + " of " + AccountName(account.Namespace, account.Name)
	return keychain.Result{Credentials: []keychain.Credential{credential}, MaxAge: AccountMaxAge, Version: version}, nil
}

// explainToTenant gives a failure fixed words. Its own may name the operator's files, endpoints,
// region or account, and a cloud's refusal may name the cluster's identity provider.
func explainToTenant(failure *keychain.Error, identity *Identity) *keychain.Error {
	switch {
	case failure.Tenant.Message != "":
	case failure.Reason == keychain.ProviderDenied:
		failure.Tenant = keychain.TenantText{
			Message: "the cloud refuses the ServiceAccount's token for " + identity.Name,
			Hint:    "check that this identity trusts the ServiceAccount and may pull, or " + AskOperator,
		}
	default:
		failure.Tenant = keychain.TenantText{Message: "no credential could be had for " + identity.Name, Hint: AskOperator}
	}
	return failure
}

// Annotations are a ServiceAccount's, which a tenant wrote.
type Annotations struct {
	account cluster.ServiceAccount
}

// Subject is the "sub" of the ServiceAccount's tokens.
func (a Annotations) Subject() string {
	return "system:serviceaccount:" + a.account.Namespace + ":" + a.account.Name
}

// Has reports whether key is set. An empty value, as templates render one, is not.
func (a Annotations) Has(key string) bool { return a.account.Annotations[key] != "" }

// Holds reports whether any annotation has this value, which the tenant therefore knows.
func (a Annotations) Holds(value string) bool {
	return slices.Contains(slices.Collect(maps.Values(a.account.Annotations)), value)
}

// Get returns the value of key, or "" if it is not set. want describes what valid accepts.
func (a Annotations) Get(key string, valid func(string) bool, want string) (string, error) {
	value := a.account.Annotations[key]
	if value != "" && !valid(value) {
		return "", a.Invalid(key, "is not "+want) // not quoted: somebody may have pasted a secret
	}
	return value, nil
}

// Invalid returns the failure for a bad annotation.
func (a Annotations) Invalid(key, problem string) error {
	e := &keychain.Error{
		Reason:  keychain.InvalidConfig,
		Message: scrub.Line(fmt.Sprintf("annotation %s of %s %s", key, AccountName(a.account.Namespace, a.account.Name), problem)),
		Hint:    "correct the annotation, or remove it",
	}
	return e.ShowToTenant()
}

// Pattern returns a test of whole strings, which compiles expr when it is first used.
func Pattern(expr string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:` + expr + `)$`) })
	return func(s string) bool { return compiled().MatchString(s) }
}
