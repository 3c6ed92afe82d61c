package keychaintest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"net/http"
	"slices"
)

// ClientCertificate issues a new TLS client certificate whose common name is
// name, and returns it and its key as PEM. [Network.CA] signs it, and
// [Network.WriteFile] turns either into a file.
func (n *Network) ClientCertificate(name string) (certPEM, keyPEM []byte) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	leaf := certificateTemplate(name)
	leaf.KeyUsage, leaf.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	der := must(x509.CreateCertificate(rand.Reader, leaf, n.ca.root, key.Public(), n.ca.key))
	// Parsers skip text before a PEM block: https://www.rfc-editor.org/rfc/rfc7468#section-2.
	keyPEM = append([]byte(SecretMark+"\n"), encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))...)
	return encodePEM("CERTIFICATE", der), keyPEM
}

// RequireClientCertificate makes the TLS handshake fail from now on, unless the
// client presents a certificate from [Network.ClientCertificate]. A handshake
// comes before any path is known, so this holds for every fake at the server's
// host and port. A request by plain HTTP, as to [Server.URL], gets a 403.
// Clients that are turned away appear in neither Requests nor Count.
func (s *Server) RequireClientCertificate() { s.mutualTLS.Store(true) }

// requiresClientCertificate reports whether any fake that can be reached at address does.
func (n *Network) requiresClientCertificate(address string) bool {
	n.mu.Lock()
	routes := slices.Clone(n.routes)
	n.mu.Unlock()
	return slices.ContainsFunc(routes, func(r route) bool {
		if !r.server.mutualTLS.Load() {
			return false
		}
		serving, _ := n.findRoute(address, r.prefix) // a newer fake may have taken its place
		return serving.server == r.server
	})
}

// admitClient reports whether r has the certificate that s may require. If not, it refuses r.
func (s *Server) admitClient(w http.ResponseWriter, r *http.Request) bool {
	switch {
	case !s.mutualTLS.Load():
		return true
	case r.TLS == nil:
		http.Error(w, "a client certificate is required", http.StatusForbidden)
		return false
	case len(r.TLS.VerifiedChains) == 0:
		// The connection is older than the requirement. Dropping it makes the client shake hands again.
		panic(http.ErrAbortHandler)
	}
	return true
}

// clientName returns the common name of r's client certificate, or "" if it has none.
func clientName(r *http.Request) string {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return ""
	}
	return r.TLS.PeerCertificates[0].Subject.CommonName
}
