// Package guard decides where a registry may send us, by a redirect or by naming
// a token endpoint. A tenant can run a registry, and must not reach the
// controller's private network through it, or draw a credential onto plain HTTP.
package guard

import (
	"net/url"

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
	// These lift one guard each. None lifts the guard on link-local addresses.
	AllowPlainRealm, AllowPrivateRealm, AllowPrivateRedirect bool
}

// Realm returns why a token endpoint must not be asked, or nil. named is the URL whose response named it.
func (p *Policy) Realm(named, realm *url.URL) *keychain.Error {
	const subject = "the registry's token realm is "
	if e := p.checkAddress(subject, named, realm, p.AllowPrivateRealm, "AllowPrivateRealm"); e != nil {
		return e
	}
	if p.downgrades(named, realm) && !p.AllowPlainRealm {
		return blocked(subject+"plain HTTP", "make the realm HTTPS, or "+setting("AllowPlainRealm"))
	}
	return nil
}

// Redirect returns why a redirect must not be followed, or nil. Plain HTTP is
// allowed where the caller will verify the content by its digest.
func (p *Policy) Redirect(from, to *url.URL, verified bool) *keychain.Error {
	const subject = "the registry redirects to "
	if e := p.checkAddress(subject, from, to, p.AllowPrivateRedirect, "AllowPrivateRedirect"); e != nil {
		return e
	}
	if p.downgrades(from, to) && !verified {
		return blocked(subject+"plain HTTP", "to allow that, list the host that it redirects to in resolve.Options.PlainHTTP")
	}
	return nil
}

// IsOtherPrivateHost reports whether host is at an address that is not public, and is not the image's own registry.
func (p *Policy) IsOtherPrivateHost(host string) bool {
	port := func(host string) string { return (&url.URL{Host: host}).Port() }
	return classOf(host) != public && (p.Mirror || dialled(host) != dialled(p.Registry) || port(host) != port(p.Registry))
}

func (p *Policy) checkAddress(subject string, from, to *url.URL, lifted bool, field string) *keychain.Error {
	class := classOf(to.Host)
	switch name := dialled(to.Host); {
	case class == public, name == dialled(p.Registry), name == dialled(from.Host):
		return nil
	case class == linkLocal, class == ambiguous:
		return blocked(subject+string(class)+", which is never allowed", "")
	case class == classOf(p.Registry), lifted:
		return nil
	}
	return blocked(subject+string(class), "to allow that, "+setting(field))
}

func (p *Policy) downgrades(from, to *url.URL) bool {
	return from.Scheme != "http" && to.Scheme == "http" && (p.AllowsPlain == nil || !p.AllowsPlain(to.Host))
}

func setting(field string) string {
	return "set " + field + " for this registry in resolve.Options.Hosts"
}

func blocked(message, hint string) *keychain.Error {
	return &keychain.Error{Reason: keychain.Blocked, Message: message, Hint: hint}
}
