package auth

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"sync/atomic"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/fair"
	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
)

// maxCachedMethod keeps a registry that a tenant runs from filling our memory.
const maxCachedMethod = 4 << 10

// A Cache is what a resolver remembers about authentication. Its tables are
// bounded, and safe for concurrent use.
type Cache struct {
	methods          bounded.Map[Key, *method]
	tokens           bounded.Map[Key, answer]
	requests         flight.Group[requestKey, answer] // for tokens
	logins           *Logins
	pacer, lingering *fair.Limiter
}

// NewCache returns an empty Cache.
func NewCache(logins *Logins) *Cache {
	return &Cache{logins: logins, pacer: fair.New(fair.Unlimited, 1), lingering: fair.New(fair.Unlimited, maxLingering)}
}

// Logins is what all the resolvers of one chain have learnt about token endpoints. They share
// it, since a refresh token that one has used up is gone for all. It is safe for concurrent use.
type Logins struct {
	life      context.Context             //nolint:containedctx // it stands for the chain's life, and for no call's
	forms     bounded.Map[Key, tokenForm] // the one whose token the registry last took, unless that is the usual one
	rotations bounded.Map[Key, rotation]
	turns     *fair.Limiter                     // at using a refresh token
	slow      bounded.Map[Key, <-chan struct{}] // closed once the last request that has outlasted its turn has ended
}

// NewLogins returns an empty Logins. When life ends, so does each token request whose caller has left.
func NewLogins(life context.Context) *Logins {
	return &Logins{life: life, turns: fair.New(fair.Unlimited, 1)}
}

// A Registry is one host with its settings. The fields that change are safe for concurrent use.
type Registry struct {
	// ID is unique. It is in every key, so what is cached for one Registry never serves another.
	ID     string
	Cache  *Cache
	Guards *guard.Policy
	// PingPath is the path of the API's root, usually "/v2/".
	PingPath string
	// Secrets are the values of any headers that the connection layer adds.
	Secrets []string

	asked         atomic.Bool // its first request is over, or has been waited for
	first         flight.Group[struct{}, bool]
	openUntil     atomic.Int64 // until when, in Unix nanoseconds, PingPath is known to have no challenge
	tokenProgress netfault.Progress
}

// A Key names an entry of a cache. It is a hash, so it holds no secret and has a fixed size.
type Key [sha256.Size]byte

// Key returns a key that covers the scopes, the fields and the credential itself, so that an entry serves only those who could have got it.
func (t *Transport) Key(scopes []string, fields ...string) Key {
	c := t.Credential
	return hash([]string{c.Username, c.Password, c.Auth, c.IdentityToken, c.RegistryToken}, fields, scopes)
}

func hash(lists ...[]string) Key {
	text := make([]byte, 0, 512)
	for _, fields := range lists {
		for _, field := range fields {
			text = append(binary.AppendUvarint(text, uint64(len(field))), field...)
		}
	}
	return sha256.Sum256(text)
}

// repositoryKey is for the method that one repository wants, whoever asks.
func (t *Transport) repositoryKey() Key { return hash([]string{t.Registry.ID, t.Namespace}, t.Scopes) }

// credentialKey is for the method that this credential has used at the registry.
// At another repository, a realm gets only a credential that it has had already:
// on a shared registry, each repository may name a realm of its own.
func (t *Transport) credentialKey() Key {
	if t.anonymous() {
		return t.Key(nil, t.Registry.ID, t.Namespace, t.Workload)
	}
	return t.Key(nil, t.Registry.ID, t.Namespace)
}

func (t *Transport) tokenKey(m *method) Key {
	return t.Key(t.Scopes, t.Registry.ID, t.Namespace, m.realm, m.service, m.extraScopes)
}

// loginKey leaves the Registry out: a refresh token is used up for all who hold it.
func (t *Transport) loginKey(m *method) Key { return t.Key(nil, m.realm, m.service) }

// cachedMethod returns the method that is likely to work, or nil.
func (t *Transport) cachedMethod() *method {
	m, ok := t.Registry.Cache.methods.Get(t.repositoryKey())
	if !ok {
		m, _ = t.Registry.Cache.methods.Get(t.credentialKey())
	}
	return m
}

func (m *method) size() int { return len(m.realm) + len(m.service) + len(m.extraScopes) }

func (t *Transport) cacheMethod(m *method) {
	if m.kind == registryToken || m.size() > maxCachedMethod {
		return
	}
	if same := t.cachedMethod(); same != nil && same.equal(m) { // so that the credentials of a registry share one copy
		m = same
	}
	charge := bounded.Charge{Owner: t.Tenant, Bytes: m.size()}
	t.Registry.Cache.methods.Put(t.repositoryKey(), m, charge)
	if m.kind != none {
		t.Registry.Cache.methods.Put(t.credentialKey(), m.forAnyRepository(), charge)
	}
}

func (t *Transport) forgetMethod() {
	t.Registry.Cache.methods.Evict(t.repositoryKey())
	t.Registry.Cache.methods.Evict(t.credentialKey())
}
