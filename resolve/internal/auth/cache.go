package auth

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/internal/pace"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
)

const (
	// firstPatience is how long the first request to a registry may hold up others.
	firstPatience = time.Second
	// tokenPatience is how long one caller's token request may hold up another's.
	tokenPatience = 3 * time.Second
	// maxCachedMethod keeps a registry that a tenant runs from filling our memory.
	maxCachedMethod = 4 << 10
)

// A Cache is what a resolver remembers about authentication. Its tables are
// bounded, and safe for concurrent use.
type Cache struct {
	methods bounded.Map[key, *method]
	tokens  bounded.Map[key, *token]
	jobs    flight.Group[key, *tokenJob]
	logins  *Logins
	pacer   pace.Pacer
}

// NewCache returns an empty Cache.
func NewCache(logins *Logins) *Cache { return &Cache{logins: logins} }

// A Registry is one host with its settings. What is cached for one Registry never
// serves another. The fields that change are atomic.
type Registry struct {
	Cache  *Cache
	Guards *guard.Policy
	// PingPath is the path of the API's root, usually "/v2/".
	PingPath string
	// Secrets are the values of any headers that the connection layer adds.
	Secrets []string

	first     atomic.Pointer[firstRequest]
	openUntil atomic.Int64 // until when, in Unix nanoseconds, PingPath is known to have no challenge
}

// A firstRequest is the request that learns how a registry wants to be asked.
type firstRequest struct {
	started time.Time
	done    chan struct{}
}

// awaitFirst lets a burst of requests to a new registry share one challenge. The
// first caller gets a function to call once it has that; the others wait, and get nil.
func (r *Registry) awaitFirst(ctx context.Context) (done func()) {
	first := r.first.Load()
	if first == nil {
		own := &firstRequest{time.Now(), make(chan struct{})}
		if r.first.CompareAndSwap(nil, own) {
			return func() { close(own.done) }
		}
		first = r.first.Load()
	}
	select {
	case <-first.done:
		return nil
	default:
	}
	timer := time.NewTimer(time.Until(flight.WaitLimit(ctx, time.Now(), first.started, firstPatience)))
	defer timer.Stop()
	select {
	case <-first.done:
	case <-timer.C:
	case <-ctx.Done():
	}
	return nil
}

// A key names an entry of the Cache. It is a hash, so that it holds no secret and has a fixed size.
type key struct {
	registry *Registry
	sum      [sha256.Size]byte
}

func newKey(registry *Registry, scopes []string, fields ...string) key {
	text := make([]byte, 0, 512)
	for _, list := range [...][]string{fields, scopes} {
		for _, field := range list {
			text = append(binary.AppendUvarint(text, uint64(len(field))), field...)
		}
	}
	return key{registry, sha256.Sum256(text)}
}

// repositoryKey is for the method that one repository wants, whoever asks.
func (t *Transport) repositoryKey() key {
	return newKey(t.Registry, t.Scopes, "repository", t.Namespace)
}

// credentialKey is for the method that this credential has used at the registry.
// At another repository, a realm gets only a credential that it has had already:
// on a shared registry, each repository may name a realm of its own.
func (t *Transport) credentialKey() key {
	if c := t.Credential; !t.anonymous() {
		return newKey(t.Registry, nil, "credential", t.Namespace, c.Username, c.Password, c.Auth, c.IdentityToken)
	}
	return newKey(t.Registry, nil, "anonymous", t.Namespace, t.Workload)
}

// tokenKey covers the credential itself, so that a token serves only those who could have got it.
func (t *Transport) tokenKey(m *method) key {
	c := t.Credential
	return newKey(t.Registry, t.Scopes, t.Namespace, m.realm, m.service, m.extraScopes, c.Username, c.Password, c.Auth, c.IdentityToken)
}

// cachedMethod returns the method that is likely to work, or nil.
func (t *Transport) cachedMethod() *method {
	methods := &t.Registry.Cache.methods
	if m, ok := methods.Get(t.repositoryKey()); ok {
		return m
	}
	m, _ := methods.Get(t.credentialKey())
	return m
}

func (m *method) size() int { return len(m.realm) + len(m.service) + len(m.extraScopes) }

func (t *Transport) cacheMethod(m *method) {
	if m.kind == registryToken || m.size() > maxCachedMethod {
		return
	}
	charge := bounded.Charge{Owner: t.Tenant, Bytes: m.size()}
	t.Registry.Cache.methods.Put(t.repositoryKey(), m, charge)
	if m.kind != none {
		t.Registry.Cache.methods.Put(t.credentialKey(), m.forAnyRepository(), charge)
	}
}

func (t *Transport) forgetMethod() {
	t.Registry.Cache.methods.Delete(t.repositoryKey())
	t.Registry.Cache.methods.Delete(t.credentialKey())
}
