package gennode

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"sync"
	"time"
)

// An identity is a certificate and its key.
type identity struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

var (
	publicCA    = issue("public", nil)
	privateCA   = issue("private", nil)
	unknownCA   = issue("unknown", nil)
	unrelatedCA = issue("unrelated", nil) // It has signed no server's certificate.

	clientA = issue("client-a", privateCA)
	clientB = issue("client-b", privateCA)

	serverCertificates sync.Map // from serverKey to *identity
)

type serverKey struct {
	name   string
	issuer *identity
}

// PublicRoot returns, as PEM, the authority that every client must have among its system's roots.
func PublicRoot() []byte { return []byte(publicCA.certPEM()) }

// issue returns a certificate for name, or a new authority if issuer is nil.
func issue(name string, issuer *identity) *identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name},
		// The fake clock of testing/synctest starts in 2000.
		NotBefore: time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:  time.Date(2199, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	switch ip := net.ParseIP(name); {
	case issuer == nil:
		template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
		issuer = &identity{template, key}
	case ip != nil:
		template.IPAddresses = []net.IP{ip}
	default:
		template.DNSNames = []string{name}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, issuer.certificate, &key.PublicKey, issuer.key))
	return &identity{must(x509.ParseCertificate(der)), key}
}

func (i *identity) certPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.certificate.Raw}))
}

func (i *identity) keyPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(i.key))}))
}

// tlsConfig returns the server's side of TLS under one of its names. It always
// asks for a client certificate, so that one sent to the wrong host is seen.
func (s Server) tlsConfig(name string) *tls.Config {
	key := serverKey{name, publicCA}
	switch s.Listens {
	case PrivateTLS:
		key.issuer = privateCA
	case UntrustedTLS:
		key.issuer = unknownCA
	default:
	}
	cached, ok := serverCertificates.Load(key)
	if !ok {
		cached, _ = serverCertificates.LoadOrStore(key, issue(name, key.issuer))
	}
	own := cached.(*identity)
	config := &tls.Config{
		Certificates:           []tls.Certificate{{Certificate: [][]byte{own.certificate.Raw}, PrivateKey: own.key, Leaf: own.certificate}},
		ClientAuth:             tls.VerifyClientCertIfGiven,
		ClientCAs:              x509.NewCertPool(),
		CurvePreferences:       []tls.CurveID{tls.X25519},
		SessionTicketsDisabled: true,
	}
	config.ClientCAs.AddCert(privateCA.certificate)
	if s.NeedsCertificate {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
