// Package guard decides where a registry may send us: by a redirect, by naming a
// token endpoint, or by a URL for an upload or a layer. A tenant can run a registry, and must
// not reach the controller's private network through it, or draw a credential onto plain HTTP.
//
// A URL is judged twice: by its spelling before it is asked for, and by the address
// that its name leads to before the request is sent there.
package guard

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"

	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
)

// A Policy holds the guards for one registry. It is never changed.
type Policy struct {
	// Registry is the registry's host, with any port.
	Registry string
	// Mirror means that Registry is not the one in the image's name.
	Mirror bool
	// AllowsPlain reports whether the operator allows plain HTTP to a host. Nil allows it to none.
	AllowsPlain func(host string) bool
	// BlockedBy, unless it is nil, returns the file that blocks a repository or a whole host, or "".
	BlockedBy func(host, repository string) string
	// These lift one guard each. None lifts the guard on link-local addresses.
	AllowPlainRealm, AllowPrivateRealm, AllowPrivateRedirect bool
}

// A place is a host's name, with the kind of address that it was found at.
type place struct {
	name  string
	class class
}

// A Referral is a registry's sending us somewhere else. It holds what is needed to
// judge the address, once that is known. The zero value is no referral.
type Referral struct {
	subject    string // how an error about it begins
	setting    string // that lifts the guard, which is also its kind of hint
	lifted     bool
	isRegistry bool // it is to the registry itself
	registry   place
	from       place // the host that gave the URL, which is the registry unless that has redirected
}

type referralKey struct{}

// Mark returns the context for the request that follows r.
func (r Referral) Mark(ctx context.Context) context.Context {
	return context.WithValue(ctx, referralKey{}, r)
}

// ReferralOf returns the referral that req follows.
func ReferralOf(req *http.Request) Referral {
	r, _ := req.Context().Value(referralKey{}).(Referral)
	return r
}

// referral begins one that was given in the response to from.
func referral(from *http.Request, subject, setting string, lifted bool) Referral {
	r := Referral{subject: subject, setting: setting, lifted: lifted, from: placeOf(from)}
	r.registry = r.from
	if earlier := ReferralOf(from); earlier != (Referral{}) && !earlier.isRegistry {
		r.registry = earlier.registry
	}
	return r
}

// Realm returns the referral to a token endpoint that the response to from has named, or why that must not be asked.
func (p *Policy) Realm(from *http.Request, realm *url.URL) (Referral, *keychain.Error) {
	r := referral(from, "the registry's token realm is ", hint.AllowPrivateRealm, p.AllowPrivateRealm)
	if e := r.CheckSpelling(realm); e != nil {
		return r, e
	}
	if p.downgrades(from.URL, realm) && !p.AllowPlainRealm {
		return r, blocked(r.subject+"plain HTTP", hint.AllowPlainRealm, "make the realm HTTPS, or "+setting(hint.AllowPlainRealm))
	}
	return r, p.checkBlock(r, realm, "")
}

// Redirect returns the referral by a redirect, or why that must not be followed. Plain
// HTTP is allowed where the content will be verified by its digest.
func (p *Policy) Redirect(from *http.Request, to *url.URL, verified bool) (Referral, *keychain.Error) {
	r := referral(from, "the registry redirects to ", hint.AllowPrivateRedirect, p.AllowPrivateRedirect)
	if e := r.CheckSpelling(to); e != nil {
		return r, e
	}
	if p.downgrades(from.URL, to) && !verified {
		return r, blocked(r.subject+"plain HTTP", hint.PlainRedirect, "to allow that, list the host that it redirects to in resolve.Options.PlainHTTP")
	}
	// Blocks go by prefix, so what follows the repository's name in the path does no harm.
	repository, inAPI := strings.CutPrefix(path.Clean(to.Path), "/v2/")
	if !inAPI {
		repository = ""
	}
	return r, p.checkBlock(r, to, repository)
}

// Foreign returns the referral to a URL at the policy's own host that some unknown
// registry has given, as for a foreign layer, or why that must not be asked for. It
// may be where an image's name could have sent us too.
func (p *Policy) Foreign(to *url.URL) (Referral, *keychain.Error) {
	lifted := to.Scheme == "https" || p.allowsPlain(to.Host) || p.AllowPrivateRedirect
	r := Referral{subject: "the URL is at ", setting: hint.AllowPrivateRedirect, lifted: lifted}
	return r, r.CheckSpelling(to)
}

// ByPattern returns the referral for a registry that a pattern lets go without TLS. It may be anywhere but at a link-local address.
func ByPattern() Referral {
	return Referral{subject: "the registry would be asked by plain HTTP at ", lifted: true, isRegistry: true}
}

// Proxy returns the referral to a proxy that a workload has chosen, or why that must not be used.
// TLS lifts nothing here, since the workload chooses the CA too.
func (p *Policy) Proxy(proxy *url.URL) (Referral, *keychain.Error) {
	r := Referral{subject: "the connection's proxy is at ", setting: allowProxy, lifted: p.allowsPlain(proxy.Host) || p.AllowPrivateRedirect}
	return r, r.check(place{dialled(proxy.Host), classOf(proxy.Host)}, false)
}

// allowProxy stands in a referral for the setting that allows a proxy.
const allowProxy = "proxy"

// CheckDialled returns why a proxy must not be spoken to at an address, or nil.
func (r Referral) CheckDialled(host, address string) error {
	parsed, err := netip.ParseAddrPort(address)
	if refusal := r.check(place{dialled(host), classOfAddress(parsed.Addr())}, false); err == nil && refusal != nil {
		return refusal
	}
	return nil
}

// CheckSpelling returns why a URL must not be asked for, as far as its host tells.
func (r Referral) CheckSpelling(to *url.URL) *keychain.Error {
	return r.check(place{dialled(to.Host), classOf(to.Host)}, false)
}

// check returns why we must not go to a place, or nil. verified means that the server
// there has a trusted certificate for the place's name, or will have to show one.
func (r Referral) check(to place, verified bool) *keychain.Error {
	switch {
	case to.class == public, to == r.registry, to == r.from:
		return nil
	case to.class == linkLocal, to.class == ambiguous:
		return blocked(r.subject+string(to.class)+", which is never allowed", "", "")
	case r.lifted:
		return nil
	case to.class == private && (verified || r.registry.class == private):
		return nil
	case to.class == loopback && r.registry.class == loopback && (verified || classOfName(r.registry.name) == loopback):
		// A registry with an ordinary name that is dialled on loopback is most likely behind a tunnel, and not on this machine.
		return nil
	}
	if r.setting == allowProxy {
		return blocked(r.subject+string(to.class), "", "to allow that, list the proxy's host and port in resolve.Options.PlainHTTP")
	}
	return blocked(r.subject+string(to.class), r.setting, "to allow that, "+setting(r.setting))
}

// checkBlock leaves the registry's own host alone where no repository is named: a block
// of the host may have an exception for the repository that we were asked about.
func (p *Policy) checkBlock(r Referral, to *url.URL, repository string) *keychain.Error {
	host := regname.Host(strings.TrimSuffix(net.JoinHostPort(dialled(to.Host), to.Port()), ":"))
	if to.Scheme == "http" {
		host = regname.Host(strings.TrimSuffix(host, ":80"))
	}
	if p.BlockedBy == nil || (repository == "" && host == regname.Host(p.Registry)) {
		return nil
	}
	source := p.BlockedBy(host, repository)
	if source == "" {
		return nil
	}
	e := blocked(r.subject+"a registry that is blocked", "", "")
	e.Message += " by " + source
	return e
}

// IsOtherPrivateHost reports whether req went to an address that is not public, and not to the image's own registry.
func (p *Policy) IsOtherPrivateHost(req *http.Request) bool {
	at, registry := placeOf(req), &url.URL{Host: p.Registry}
	return at.class != public && (p.Mirror || at.name != dialled(p.Registry) || req.URL.Port() != registry.Port())
}

func (p *Policy) downgrades(from, to *url.URL) bool {
	return from.Scheme != "http" && to.Scheme == "http" && !p.allowsPlain(to.Host)
}

func (p *Policy) allowsPlain(host string) bool { return p.AllowsPlain != nil && p.AllowsPlain(host) }

func setting(field string) string {
	return "set " + field + " for this registry in resolve.Options.Hosts"
}

func blocked(message, hintKind, advice string) *keychain.Error {
	e := &keychain.Error{Reason: keychain.Blocked, Message: message, Hint: advice, HintKind: hintKind, Tenant: keychain.TenantText{Message: message}}
	if advice != "" {
		e.Tenant.Hint = "ask the operator to allow that"
	}
	return e
}
