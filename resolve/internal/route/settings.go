package route

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
)

// A Scheme says whether a host is spoken to with TLS.
type Scheme int

const (
	// SchemeDefault leaves the choice to the resolver's own rule.
	SchemeDefault Scheme = iota
	// HTTPSOnly never falls back to plain HTTP.
	HTTPSOnly
	// HTTPOnly never tries TLS.
	HTTPOnly
	// HTTPSThenHTTP tries TLS, and plain HTTP if that fails.
	HTTPSThenHTTP
)

// Settings say how to talk to a host. They never change once they are in a
// Table, so they need no lock. Printing them shows no secret.
type Settings struct {
	Scheme Scheme
	// RootCAs holds the system's roots and ExtraCAs. It is nil if there are no ExtraCAs.
	RootCAs  *x509.CertPool
	ExtraCAs []*x509.Certificate
	// SkipVerify turns off the checks of the server's certificate chain and name.
	SkipVerify bool
	// DialTimeout limits the TCP connect. Zero leaves it to the resolver.
	DialTimeout time.Duration

	// ClientCertificate, Header and Login are the process's own identity. They
	// are set only for a host that the configuration names, never for one that
	// a catch-all matched, since a tenant can choose that host.
	ClientCertificate func(*tls.CertificateRequestInfo) (*tls.Certificate, error) `json:"-"`
	Header            http.Header                                                 `json:"-"`
	Login             *authn.AuthConfig                                           `json:"-"`
	// LoginSource says where Login is from. It is safe to show.
	LoginSource string

	// UseRegistryCredentials lets a mirror have the credentials of the image's own registry.
	UseRegistryCredentials bool
	// Each of these lifts one of the resolver's guards for this host.
	AllowPlainRealm, AllowPrivateRealm, AllowPrivateRedirect bool
}

// Trust adds certificate authorities to ExtraCAs and RootCAs. It is for
// settings that are still being built.
func (s *Settings) Trust(cas []*x509.Certificate) {
	if len(cas) == 0 {
		return
	}
	s.ExtraCAs = slices.Clone(s.ExtraCAs)
	for _, ca := range cas {
		if !slices.ContainsFunc(s.ExtraCAs, ca.Equal) {
			s.ExtraCAs = append(s.ExtraCAs, ca)
		}
	}
	pool, err := x509.SystemCertPool()
	if err != nil { // A machine with no roots of its own can still trust these.
		pool = x509.NewCertPool()
	}
	for _, ca := range s.ExtraCAs {
		pool.AddCert(ca)
	}
	s.RootCAs = pool
}

// WithoutIdentity returns a copy with no client certificate, header or login.
func (s Settings) WithoutIdentity() *Settings {
	s.ClientCertificate, s.Header, s.Login, s.LoginSource = nil, nil, nil, ""
	return &s
}

// Over returns s with whatever it leaves unset taken from base. The certificate
// authorities of both are trusted. If either is nil, the result is the other.
func (s *Settings) Over(base *Settings) *Settings {
	if s == nil || base == nil {
		return cmp.Or(s, base)
	}
	merged := *s
	merged.Scheme = cmp.Or(s.Scheme, base.Scheme)
	merged.DialTimeout = cmp.Or(s.DialTimeout, base.DialTimeout)
	merged.Trust(base.ExtraCAs)
	if s.ClientCertificate == nil {
		merged.ClientCertificate = base.ClientCertificate
	}
	if s.Header == nil {
		merged.Header = base.Header
	}
	if s.Login == nil {
		merged.Login, merged.LoginSource = base.Login, base.LoginSource
	}
	merged.SkipVerify = s.SkipVerify || base.SkipVerify
	merged.UseRegistryCredentials = s.UseRegistryCredentials || base.UseRegistryCredentials
	merged.AllowPlainRealm = s.AllowPlainRealm || base.AllowPlainRealm
	merged.AllowPrivateRealm = s.AllowPrivateRealm || base.AllowPrivateRealm
	merged.AllowPrivateRedirect = s.AllowPrivateRedirect || base.AllowPrivateRedirect
	return &merged
}

// Format prints which settings are set, whatever the verb.
func (s Settings) Format(f fmt.State, _ rune) {
	_, _ = io.WriteString(f, "{"+s.summary()+"}")
}

func (s Settings) summary() string {
	var set []string
	note := func(is bool, text string) {
		if is {
			set = append(set, text)
		}
	}
	note(s.Scheme == HTTPSOnly, "https")
	note(s.Scheme == HTTPOnly, "http")
	note(s.Scheme == HTTPSThenHTTP, "https-then-http")
	note(len(s.ExtraCAs) > 0, fmt.Sprintf("cas=%d", len(s.ExtraCAs)))
	note(s.SkipVerify, "skip-verify")
	note(s.DialTimeout != 0, "dial="+s.DialTimeout.String())
	note(s.ClientCertificate != nil, "client-certificate")
	note(len(s.Header) > 0, fmt.Sprintf("headers=%d", len(s.Header)))
	note(s.Login != nil, "login")
	note(s.UseRegistryCredentials, "registry-credentials")
	note(s.AllowPlainRealm, "plain-realm")
	note(s.AllowPrivateRealm, "private-realm")
	note(s.AllowPrivateRedirect, "private-redirect")
	return strings.Join(set, " ")
}

// A mergeCache remembers each result of Over, so that the same two settings
// always merge into the same pointer. It is safe for concurrent use. Its keys
// are settings and never host names, so tenants cannot make it grow.
type mergeCache struct {
	results sync.Map // from [2]*Settings to *Settings
}

func (c *mergeCache) over(top, base *Settings) *Settings {
	if top == nil || base == nil {
		return cmp.Or(top, base)
	}
	merged, ok := c.results.Load([2]*Settings{top, base})
	if !ok {
		merged, _ = c.results.LoadOrStore([2]*Settings{top, base}, top.Over(base))
	}
	return merged.(*Settings)
}
