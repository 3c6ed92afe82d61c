package auth

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/resolve/internal/challenge"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// maxRealms is how many of one response's Bearer challenges are answered.
const maxRealms = 3

// A method is one way to authenticate a request. It is never changed.
type method struct {
	kind methodKind
	// These are for a bearer token. The realm has passed the guards.
	realm, service string
	referral       guard.Referral
	extraScopes    string // what the registry asked for besides our own scopes, separated by spaces
}

// A methodKind is a scheme of authentication. Of several that are offered, the later is tried first.
type methodKind int

const (
	none          methodKind = iota // no Authorization header
	basic                           // the user and password
	bearer                          // a token from the registry's token endpoint
	registryToken                   // a token that the credential itself holds
)

var (
	methodNone          = &method{kind: none}
	methodBasic         = &method{kind: basic}
	methodRegistryToken = &method{kind: registryToken}
)

func (m *method) equal(other *method) bool { return *m == *other }

// canAnswer reports whether the credential has what m takes.
func (t *Transport) canAnswer(m *method) bool {
	switch m.kind {
	case basic:
		return t.hasPassword()
	case bearer: // with only a registry token, it would get the token of anonymous access
		return t.Credential.RegistryToken == "" || t.Credential.IdentityToken != "" || t.hasPassword()
	default:
		return true
	}
}

// forAnyRepository returns m without the scopes that name a repository.
func (m *method) forAnyRepository() *method {
	if !strings.Contains(m.extraScopes, "repository") {
		return m
	}
	general := *m
	general.extraScopes = strings.Join(slices.DeleteFunc(strings.Fields(m.extraScopes), func(scope string) bool {
		return strings.HasPrefix(scope, "repository")
	}), " ")
	return &general
}

// offeredBy returns the methods that the challenges of resp offer, Bearer first.
// If one of them cannot be used, it also returns why.
func (t *Transport) offeredBy(resp *http.Response) (methods []*method, unusable *verdict.Failure) {
	challenges, err := challenge.Parse(resp.Header)
	if err != nil {
		return nil, verdict.Malformed("the registry's response cannot be used: " + err.Error())
	}
	for _, c := range challenges {
		if c.Scheme != challenge.Bearer || len(methods) == maxRealms {
			continue
		}
		referral, failure := t.checkRealm(resp.Request, c.Realm)
		if failure != nil {
			unusable = failure
			continue
		}
		methods = append(methods, &method{kind: bearer, realm: c.Realm, service: c.Service, referral: referral, extraScopes: strings.Join(c.MissingScopes(t.Scopes), " ")})
	}
	if slices.ContainsFunc(challenges, func(c challenge.Challenge) bool { return c.Scheme == challenge.Basic }) {
		methods = append(methods, methodBasic)
	}
	return methods, unusable
}

func (t *Transport) checkRealm(from *http.Request, realm string) (guard.Referral, *verdict.Failure) {
	u, err := url.Parse(realm)
	if err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return guard.Referral{}, verdict.Malformed("the registry's token realm is no HTTP URL")
	}
	referral, blocked := t.Registry.Guards.Realm(from, u)
	if blocked != nil {
		return referral, verdict.Guarded(blocked)
	}
	return referral, nil
}
