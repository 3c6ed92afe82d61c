package hosts

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"unique"

	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

var (
	errNoCertificate = errors.New("holds no PEM certificate")
	errNotPair       = errors.New("not a PEM certificate with its matching, unencrypted key")
)

// trust adds the certificate authorities in PEM text to settings. Like x509.CertPool,
// it passes over other blocks and over certificates that do not parse.
func trust(settings *route.Settings, text []byte) error {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			settings.ExtraCAs = append(settings.ExtraCAs, unique.Make(string(text)))
			return nil
		}
	}
	if bytes.Contains(text, []byte("BEGIN CERTIFICATE")) {
		return errors.New("its PEM certificate is damaged; check that it is whole and has its line breaks")
	}
	return errNoCertificate
}

// trustFile is trust for a file. An empty path names none.
func trustFile(settings *route.Settings, path string) error {
	return parseFile(path, func(text []byte) error { return trust(settings, text) })
}

// present adds a client certificate to settings, which follows its files as they are rotated. An empty
// certFile names none, and an empty keyFile means that the key is in certFile.
func present(settings *route.Settings, certFile, keyFile string) error {
	if certFile == "" {
		return nil
	}
	// The paths must survive a change of directory. Links in them stay
	// unresolved, because a mounted Secret is rotated by changing a link.
	certPath, certErr := filepath.Abs(certFile)
	keyPath, keyErr := filepath.Abs(cmp.Or(keyFile, certFile))
	var last atomic.Pointer[tls.Certificate]
	settings.ClientCertificates = append(settings.ClientCertificates, func() *tls.Certificate {
		_ = readKeyPair(&last, certPath, keyPath) // In the middle of a rotation, the last good pair still serves.
		return last.Load()
	})
	if err := cmp.Or(certErr, keyErr, readKeyPair(&last, certPath, keyPath)); err != nil {
		return err
	}
	settings.ClientName += fmt.Sprintf("%q %q %x ", certPath, keyPath, sha256.Sum256(last.Load().Certificate[0]))
	return nil
}

// readKeyPair stores what is in the files, if that is a good pair.
func readKeyPair(into *atomic.Pointer[tls.Certificate], certFile, keyFile string) error {
	certPEM, certErr := textfile.Read(certFile)
	keyPEM, keyErr := textfile.Read(keyFile)
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	// A chain that is cut off after its first certificate would still parse.
	cutOff := bytes.Count(certPEM, []byte("-----BEGIN")) > bytes.Count(certPEM, []byte("-----END"))
	if err != nil || cutOff {
		return cmp.Or(in(certFile, certErr), in(keyFile, keyErr), in(strings.Join(slices.Compact([]string{certFile, keyFile}), " and "), errNotPair))
	}
	into.Store(&certificate)
	return nil
}
