package keychaintest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
)

// A certAuthority signs a TLS certificate for whatever name a client asks for.
// Only leaves changes after creation, and it has its own lock.
type certAuthority struct {
	key    *ecdsa.PrivateKey
	root   *x509.Certificate
	pem    []byte
	pool   *x509.CertPool
	leaves bounded.Map[string, *tls.Certificate] // by server name
}

func certificateTemplate(name string) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0)}
}

func newCertAuthority() *certAuthority {
	a := &certAuthority{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), pool: x509.NewCertPool()}
	a.leaves.Limit = 256
	root := certificateTemplate("keychaintest")
	root.IsCA, root.BasicConstraintsValid, root.KeyUsage = true, true, x509.KeyUsageCertSign
	der := must(x509.CreateCertificate(rand.Reader, root, root, a.key.Public(), a.key))
	a.root, a.pem = must(x509.ParseCertificate(der)), encodePEM("CERTIFICATE", der)
	a.pool.AddCert(a.root)
	return a
}

func (a *certAuthority) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	return a.leaves.Ensure(hello.ServerName, bounded.Charge{}, func() *tls.Certificate {
		leaf := certificateTemplate("fake")
		if hello.ServerName != "" {
			leaf.DNSNames = []string{hello.ServerName}
		}
		// A client that dials an IP address sends no server name
		// (https://www.rfc-editor.org/rfc/rfc6066#section-3), so the addresses must be
		// listed in advance. No others can be served with TLS.
		leaf.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1), net.IPv4(10, 0, 0, 1)}
		der := must(x509.CreateCertificate(rand.Reader, leaf, a.root, a.key.Public(), a.key))
		return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.key}
	}), nil
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
