package genregistry

import (
	"cmp"
	"fmt"
	"net/url"
)

// privateHost is the Host of a registry that is itself at a private address.
const privateHost = "10.20.30.40"

func (s Spec) host() string { return cmp.Or(s.Host, "registry.example") }

// origin returns the scheme and host of a place. These are only names on a
// [Network], and nothing dials them.
func (s Spec) origin(p Place) string {
	hostname := (&url.URL{Host: s.host()}).Hostname()
	switch p {
	case OtherPort:
		return "https://" + hostname + ":8443"
	case Subdomain:
		if s.Host == privateHost { // An address has no subdomains.
			return s.origin(OtherHost)
		}
		return "https://eu." + s.host()
	case OtherHost:
		return "https://elsewhere.test"
	case SameHostHTTP:
		return "http://" + s.host()
	case OtherHostHTTP:
		return "http://elsewhere.test"
	case PrivateAddress:
		return "https://10.20.30.41"
	case Loopback:
		return "https://localhost:8443"
	case LinkLocal:
		return "https://169.254.10.20"
	default:
		return "https://" + s.host()
	}
}

// Guards lists the features of the registry for which ctxchain may answer Blocked.
// The redirects of blobs count only for a client that asks for blobs.
func (s Spec) Guards(asksForBlobs bool) []string {
	var guards []string
	if s.offersBearer() && s.isGuarded(s.Realm) {
		guards = append(guards, fmt.Sprint("the realm is at ", s.Realm))
	}
	targets := []Place{s.ManifestsAt}
	if asksForBlobs {
		targets = append(targets, s.BlobsAt)
	}
	for _, target := range targets {
		leavesRegistry := s.origin(target) != s.origin(SameHost)
		switch {
		case s.isGuarded(target):
			guards = append(guards, fmt.Sprint("a redirect leads to ", target))
		case leavesRegistry && s.RedirectStyle != "" && !s.readableWithoutLogin():
			guards = append(guards, fmt.Sprint("a credential would have to follow a redirect to ", target))
		}
	}
	return guards
}

// isGuarded reports whether a guard keeps the registry from sending its client to p.
func (s Spec) isGuarded(p Place) bool {
	switch p {
	case SameHostHTTP, OtherHostHTTP, Loopback, LinkLocal:
		return true
	case PrivateAddress:
		return s.Host != privateHost
	default:
		return false
	}
}

// readableWithoutLogin reports whether a client can read from the target of a
// redirect with nothing but what that target tells it.
func (s Spec) readableWithoutLogin() bool {
	if s.needsNothing(pull) {
		return true
	}
	givesAnonymousToken := s.WithoutLogin == "" && s.TokenForms != OnlyPost
	return s.Access == PublicWithToken && givesAnonymousToken
}
