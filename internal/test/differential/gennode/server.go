package gennode

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// A Server is a registry or a mirror. It gives the same answer for every
// repository and under every path, so a client that asks for the wrong one is
// found out by the record of its requests.
type Server struct {
	Listens Protocol
	// NeedsCertificate refuses a TLS client that has no certificate from the private authority.
	NeedsCertificate bool
	Auth             Auth
	Answer           Answer
}

// A Protocol says how a server can be reached.
type Protocol string

// The protocols. A host without a port has TLS on port 443 and plain HTTP on port 80.
const (
	PublicTLS    Protocol = "TLS from a public authority"
	PrivateTLS   Protocol = "TLS from the private authority"
	UntrustedTLS Protocol = "TLS from an unknown authority"
	PlainHTTP    Protocol = "plain HTTP"
	// TLSAndPlain is PublicTLS, and plain HTTP too if the host has no port.
	TLSAndPlain Protocol = "TLS from a public authority, and plain HTTP"
	Down        Protocol = "down"
)

// An Auth says how a server wants its clients to log in.
type Auth string

// The ways to log in. A server accepts any login, and records whose it was.
const (
	Open   Auth = ""
	Basic  Auth = "Basic"
	Bearer Auth = "Bearer"
)

// An Answer is a server's response to a request for a manifest.
type Answer string

// The answers.
const (
	HasImage Answer = "has the image"
	// HasOtherImage gives the tag a digest that no other server has.
	HasOtherImage Answer = "has another image"
	LacksImage    Answer = "404"
	Forbidden     Answer = "403"
	Throttles     Answer = "429"
	Fails         Answer = "500"
	Unavailable   Answer = "503"
	HangsUp       Answer = "closes the connection"
	Silent        Answer = "never answers"
	// MalformedDigest is HasImage with a digest header that does not parse.
	MalformedDigest Answer = "sends a malformed digest"
	// FailsAfterHead answers a HEAD without a digest, and a GET with 500.
	FailsAfterHead Answer = "fails after the HEAD"
)

// Passing reports whether a client may expect the server to recover soon.
func (s Server) Passing() bool {
	return slices.Contains([]Answer{Throttles, Fails, Unavailable, HangsUp, Silent, FailsAfterHead}, s.Answer)
}

// Servers are keyed by host, as [Usual] spells it.
type Servers map[string]Server

// Describe prints the servers of some hosts.
func (s Servers) Describe(include func(host string) bool) string {
	var b strings.Builder
	for _, host := range slices.Sorted(maps.Keys(s)) {
		if include(host) {
			fmt.Fprintf(&b, "\t%s: %+v\n", host, s[host])
		}
	}
	return b.String()
}

var mirrorHosts = []string{"m1.example", "m2.example", "m3.example", "m1.example:5000", "m4.example:8443", "10.1.2.3:5000", "httpcache.example"}

// generateServers draws a server for each registry and mirror. Mirrors often
// lack the image or fail, so that a client gets far down its list.
func generateServers(r *rand.Rand, registries []string, faults ...Answer) Servers {
	servers := Servers{}
	for _, host := range slices.Concat(registries, mirrorHosts) {
		s := Server{
			Listens:          oneOf(r, PublicTLS, PublicTLS, PublicTLS, TLSAndPlain, PrivateTLS, PrivateTLS, UntrustedTLS, PlainHTTP, PlainHTTP, Down),
			NeedsCertificate: chance(r, 12),
			Auth:             sometimes(r, 30, Basic, Bearer),
			Answer:           oneOf(r, HasImage, HasOtherImage, LacksImage, LacksImage, LacksImage, oneOf(r, faults...), oneOf(r, faults...)),
		}
		if slices.Contains(registries, host) && chance(r, 65) {
			s.Listens, s.NeedsCertificate, s.Answer = PublicTLS, false, oneOf(r, HasImage, HasImage, HasImage, LacksImage)
		}
		servers[host] = s
	}
	return servers
}

const manifestType = "application/vnd.oci.image.index.v1+json"

// manifestFrom returns a manifest that is particular to a host, or the common one for "".
func manifestFrom(host string) []byte {
	return fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,"manifests":[],"annotations":{"from":%q}}`, manifestType, host)
}

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }
