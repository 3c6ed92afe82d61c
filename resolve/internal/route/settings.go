package route

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"
	"unique"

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
	// ExtraCAs are PEM texts, whose certificates are trusted besides the transport's own roots.
	// They are interned, since a thousand registries may name one file.
	ExtraCAs []unique.Handle[string]
	// SkipVerify turns off the checks of the server's certificate chain and name.
	SkipVerify bool
	// DialTimeout limits the TCP connect. Zero leaves it to the resolver.
	DialTimeout time.Duration

	// ClientCertificates, Header and Login are the process's own identity. They
	// are set only for a host that the configuration names, never for one that
	// a catch-all matched, since a tenant can choose that host.
	ClientCertificates []func() *tls.Certificate `json:"-"` // Each gives one as it is now.
	Header             http.Header               `json:"-"`
	Login              *authn.AuthConfig         `json:"-"`
	// ClientName is equal for two settings whose ClientCertificates are the same files, with the same content at first.
	ClientName string
	// LoginSource says where Login is from. It is safe to show.
	LoginSource string

	// UseRegistryCredentials lets a mirror have the credentials of the image's own registry.
	UseRegistryCredentials bool
	// Each of these lifts one of the resolver's guards for this host.
	AllowPlainRealm, AllowPrivateRealm, AllowPrivateRedirect bool
}

// ClientCertificate is for tls.Config. As crypto/tls does with a fixed list, it offers the first that the server would take, or else none.
func (s *Settings) ClientCertificate(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	for _, read := range s.ClientCertificates {
		if certificate := read(); request == nil || request.SupportsCertificate(certificate) == nil {
			return certificate, nil
		}
	}
	return new(tls.Certificate), nil
}

// HasIdentity reports whether s has a client certificate, a header or a login.
func (s *Settings) HasIdentity() bool {
	return s.ClientCertificates != nil || len(s.Header) > 0 || s.Login != nil
}

// WithoutIdentity returns a copy with no client certificate, header or login.
func (s Settings) WithoutIdentity() *Settings {
	s.ClientCertificates, s.ClientName, s.Header, s.Login, s.LoginSource = nil, "", nil, nil, ""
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
	merged.ExtraCAs = slices.Compact(slices.Concat(s.ExtraCAs, base.ExtraCAs))
	if s.ClientCertificates == nil {
		merged.ClientCertificates, merged.ClientName = base.ClientCertificates, base.ClientName
	}
	if len(base.Header) > 0 {
		merged.Header = base.Header.Clone()
		maps.Copy(merged.Header, s.Header)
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

// Format prints none of the settings, whatever the verb, since some are secret.
func (Settings) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "{settings}") }

// over is Over, such that the same two settings always merge into the same pointer.
func (s *state) over(top, base *Settings) *Settings {
	if top == nil || base == nil {
		return cmp.Or(top, base)
	}
	merged, ok := s.merged.Load([2]*Settings{top, base})
	if !ok {
		merged, _ = s.merged.LoadOrStore([2]*Settings{top, base}, top.Over(base))
	}
	return merged.(*Settings)
}
