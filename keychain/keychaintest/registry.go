package keychaintest

import (
	"cmp"
	"io"
	"log"
	"net/http"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
)

// RegistryOptions configure a Registry.
type RegistryOptions struct {
	// Basic makes the registry ask for Basic authentication instead of a bearer
	// token.
	Basic bool
	// PlainHTTP serves the registry without TLS.
	PlainHTTP bool
}

// A Registry is a fake registry that stores images in memory. Nobody has access
// until AddUser or Allow grants it. The embedded Issuer issues its bearer tokens,
// which last five minutes. It is safe for concurrent use.
type Registry struct {
	*Server
	*Issuer
	host           string // as given to Network.Registry
	opts           RegistryOptions
	vendor         vendorRules
	store          http.Handler             // the registry API, without authentication
	passwords      syncMap[string, *string] // by user name; nil for an unknown user
	userByPassword syncMap[string, string]  // finds the user when a password is sent as an identity token

	mu        sync.Mutex // guards the fields below
	grants    map[grant]Access
	upstreams []upstream // in the order of the calls to Mirror
}

// Access is the set of actions that a principal may take in a repository.
type Access int

// The kinds of access; combine them with |.
const (
	CanPull Access = 1 << iota
	CanPush
)

// Everyone is the principal that stands for all clients, including anonymous ones.
const Everyone = "*"

// A grant identifies one call to Allow: who has access, and to which repository or
// prefix.
type grant struct {
	principal, repository string
}

// vendorRules describe how a cloud's registry differs from a plain one.
type vendorRules struct {
	tokenPath string // of the token endpoint; the default is /token
	// login checks a cloud's token, sent as a password, and returns its claims. If
	// it reports false, the claims are zero for a token that this cloud never
	// issued. They are set for one that is expired, revoked or used wrongly.
	login func(host, user, password string) (claims, bool)
	// scopeDeniedStatus is the token endpoint's status for a repository that the
	// client has no access to. A 403 is sent to any client, another status only to
	// an anonymous one. Otherwise the client gets a token without that access.
	scopeDeniedStatus int
	// ecr selects ECR's error responses.
	ecr bool
}

// Registry adds a registry at host, which may include a port and a "*". Its token
// endpoint is /token, which accepts Basic authentication and OAuth's password and
// refresh token grants.
func (n *Network) Registry(host string, opts RegistryOptions) *Registry {
	return n.registry(host, opts, vendorRules{})
}

func (n *Network) registry(host string, opts RegistryOptions, vendor vendorRules) *Registry {
	vendor.tokenPath = cmp.Or(vendor.tokenPath, "/token")
	r := &Registry{
		Issuer: newIssuer(5 * time.Minute), host: host, opts: opts, vendor: vendor, grants: map[grant]Access{},
		store: registry.New(registry.Logger(log.New(io.Discard, "", 0))),
	}
	if opts.PlainHTTP {
		host = "http://" + host
	}
	r.Server = n.Serve(http.HandlerFunc(r.handle), host)
	return r
}

// AddUser adds a login, or changes its password, and gives it access to every
// repository. The password is also accepted as an identity token.
func (r *Registry) AddUser(name, password string, access Access) {
	r.passwords.set(name, &password)
	if password != "" {
		r.userByPassword.set(password, name)
	}
	r.Allow(name, "*", access)
}

// Allow sets a principal's access to a repository. A repository that ends in "*"
// means all those with that prefix. A principal is a user's name, a cloud identity
// or Everyone.
func (r *Registry) Allow(principal, repository string, access Access) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.grants[grant{principal, repository}] = access
}

// access returns all that principal may do in repository, including what Everyone
// may.
func (r *Registry) access(principal, repository string) (access Access) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, who := range []string{principal, Everyone} {
		access |= r.grants[grant{who, repository}]
		for end := range len(repository) + 1 {
			access |= r.grants[grant{who, repository[:end] + "*"}]
		}
	}
	return access
}
