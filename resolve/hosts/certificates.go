package hosts

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"

	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

var (
	errNoCertificate = errors.New("holds no PEM certificate")
	errNotPair       = errors.New("not a PEM certificate with its matching, unencrypted key")
)

// parseCAs returns the certificates in PEM text. Like x509.CertPool, it passes
// over other blocks and over certificates that do not parse.
func parseCAs(text []byte) ([]*x509.Certificate, error) {
	var cas []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		if ca, err := x509.ParseCertificate(block.Bytes); err == nil {
			cas = append(cas, ca)
		}
	}
	switch {
	case cas != nil:
		return cas, nil
	case bytes.Contains(text, []byte("BEGIN CERTIFICATE")):
		return nil, errors.New("its PEM certificate is damaged; check that it is whole and has its line breaks")
	default:
		return nil, errNoCertificate
	}
}

// trustFile adds the certificate authorities in a file to settings.
func trustFile(settings *route.Settings, path string) error {
	text, err := readFile(path)
	if err != nil {
		return err
	}
	cas, err := parseCAs(text)
	settings.Trust(cas)
	return inFile(path, err)
}

// A keyPair is a client certificate that follows its files as they are rotated.
// It is safe for concurrent use, and needs no lock because last is atomic.
type keyPair struct {
	certFile, keyFile string
	last              atomic.Pointer[parsedPair]
}

// A parsedPair is a good certificate, and the text that it was made from.
type parsedPair struct {
	certPEM, keyPEM []byte
	certificate     tls.Certificate
}

// loadKeyPair reads a client certificate. An empty keyFile means that the key is in certFile.
func loadKeyPair(certFile, keyFile string) (*keyPair, error) {
	// The paths must survive a change of directory. Links in them stay
	// unresolved, because a mounted Secret is rotated by changing a link.
	certPath, certErr := filepath.Abs(certFile)
	keyPath, keyErr := filepath.Abs(cmp.Or(keyFile, certFile))
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	pair := &keyPair{certFile: certPath, keyFile: keyPath}
	return pair, pair.refresh()
}

// refresh reads the files, and keeps what is in them if it is a good pair. It
// compares their content, since a rotation may change neither size nor time.
func (p *keyPair) refresh() error {
	certPEM, certErr := readFile(p.certFile)
	keyPEM, keyErr := readFile(p.keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return err
	}
	if last := p.last.Load(); last != nil && bytes.Equal(last.certPEM, certPEM) && bytes.Equal(last.keyPEM, keyPEM) {
		return nil
	}
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	// A chain that is cut off after its first certificate would still parse.
	cutOff := bytes.Count(certPEM, []byte("-----BEGIN")) > bytes.Count(certPEM, []byte("-----END"))
	switch {
	case err == nil && !cutOff:
		p.last.Store(&parsedPair{certPEM, keyPEM, certificate})
		return nil
	case p.keyFile == p.certFile:
		return inFile(p.certFile, errNotPair)
	default:
		return fmt.Errorf("%s and %s: %w", p.certFile, p.keyFile, errNotPair)
	}
}

// clientCertificate returns a function for tls.Config.GetClientCertificate, or
// nil if there are no pairs. As crypto/tls does with a fixed list, the function
// offers the first certificate that the server would take, or else none.
func clientCertificate(pairs ...*keyPair) func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if len(pairs) == 0 {
		return nil
	}
	return func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		for _, pair := range pairs {
			_ = pair.refresh() // In the middle of a rotation, the last good pair still serves.
			certificate := &pair.last.Load().certificate
			if request == nil || request.SupportsCertificate(certificate) == nil {
				return certificate, nil
			}
		}
		return new(tls.Certificate), nil
	}
}
