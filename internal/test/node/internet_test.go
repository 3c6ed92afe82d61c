package node

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// An internet serves all sites, by their names.
type internet struct {
	trusted, intermediate, private *tls.Certificate
	sites                          sync.Map // by keyOf
}

var theInternet = sync.OnceValue(func() *internet {
	n := &internet{trusted: issue("trusted root", nil, time.Hour*24), private: issue("private root", nil, time.Hour*24)}
	n.intermediate = issue("intermediate", n.trusted, time.Hour*24)
	if err := os.WriteFile(filepath.Join(work, "ca.crt"), []byte(pemOf(n.trusted)), 0o600); err != nil {
		panic(err)
	}
	for _, port := range []string{":443", ":5443", ":5000", ":80"} {
		listener, err := net.Listen("tcp", port)
		if err != nil {
			panic(err)
		}
		if strings.HasSuffix(port, "443") {
			listener = tls.NewListener(listener, &tls.Config{GetConfigForClient: n.tlsConfig})
		}
		go (&http.Server{Handler: n, ErrorLog: log.New(io.Discard, "", 0)}).Serve(listener) //nolint:errcheck // it ends with the process
	}
	return n
})

// issue returns a certificate for a host or, if it lasts longer than an hour, for an authority. With no issuer, that is a root.
func issue(name string, by *tls.Certificate, life time.Duration) *tls.Certificate {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // these do not fail
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-48 * time.Hour), NotAfter: time.Now().Add(life), DNSNames: []string{name}}
	if life > time.Hour {
		template.IsCA, template.BasicConstraintsValid, template.DNSNames, template.KeyUsage = true, true, nil, x509.KeyUsageCertSign
	}
	if by == nil {
		by = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, _ := x509.CreateCertificate(rand.Reader, template, by.Leaf, key.Public(), by.PrivateKey)
	leaf, _ := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func pemOf(c *tls.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate[0]}))
}

func keyPEM(c *tls.Certificate) string {
	der, _ := x509.MarshalECPrivateKey(c.PrivateKey.(*ecdsa.PrivateKey)) // it fails only for an unknown curve
	return string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
}

func (n *internet) tlsConfig(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	config, name, by, life := new(tls.Config), hello.ServerName, n.trusted, time.Hour
	if name == "localhost" {
		by = n.private
	}
	switch n.find(name, "").tls {
	case "private CA":
		by = n.private
	case "expired":
		life = -life
	case "another name":
		name = "another.test"
	case "no intermediate":
		by = n.intermediate
	case "client certificate":
		config.ClientAuth = tls.RequireAnyClientCert
	}
	config.Certificates = []tls.Certificate{*issue(name, by, life)}
	return config, nil
}

// sharedHosts serve all cases, so there the repository tells the site. They have the keys under which sites are stored.
var sharedHosts = map[string]string{
	"docker.io": "hub", "index.docker.io": "hub", "registry-1.docker.io": "hub", cacheHost: "cache",
	"localhost:5000": "local", "127.0.0.1:5000": "local", "k3d.localhost:5000": "local", "localhost:5443": "local", "localhost": "local",
}

// localHosts are on the node itself. Ports 443 and 5443 have TLS, by the private CA.
var localHosts = []string{"localhost:5000", "localhost:5000", "127.0.0.1:5000", "k3d.localhost:5000", "localhost:5443", "localhost"}

var caseName = regexp.MustCompile(`app\d+`)

func keyOf(host, target string) string {
	host = strings.ToLower(strings.TrimSuffix(host, ":443"))
	if shared, ok := sharedHosts[host]; ok {
		return shared + " " + caseName.FindString(target)
	}
	return host
}

func (n *internet) find(host, target string) *site {
	if s, ok := n.sites.Load(keyOf(host, target)); ok {
		return s.(*site)
	}
	return &site{auth: "public"}
}

// publish serves the cases' sites, and gives them names.
func (n *internet) publish(t *testing.T, all []*testCase) {
	names := "127.0.0.1 localhost k3d.localhost\n" + storageAddress + " storage.test\n" +
		privateAddress + " node1 index.docker.io registry-1.docker.io login.test auth.test moved.test " + cacheHost + " " + wholeHost + "\n"
	n.sites.Store(wholeHost, &site{image: newImage("", runtime.GOARCH)})
	for _, c := range all {
		for _, s := range slices.Concat([]*site{c.origin}, c.mirrors, c.cache) {
			n.sites.Store(keyOf(s.host, c.name()), s)
			if name, _, _ := strings.Cut(s.host, ":"); sharedHosts[s.host] == "" {
				names += map[bool]string{true: publicAddress, false: privateAddress}[c.public] + " " + name + "\n"
			}
		}
	}
	write(t, "/etc/hosts", names)
}
