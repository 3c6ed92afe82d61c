package hosts_test

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/resolve/hosts"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

func TestCertDirs(t *testing.T) {
	run(t, []scenario{
		{name: "the first root that has the host is used", files: files{
			"certs/r.test:5000/ca.crt": certA + certB, "certs/r.test:5000/empty.crt": "", "certs/r.test:5000/notes.txt": "",
			"certs/docker.io/c.cert": certA, "certs/docker.io/c.key": keyA,
			"certs/empty.test/":         "",
			"certs2/empty.test/ca.crt":  certA,
			"certs2/r.test:5000/c.cert": "broken",
			"certs2/q.test_5000_/a.crt": "\uFEFF" + strings.ReplaceAll(certA, "\n", "\r\n"),
			"certs2/_default/ca.crt":    certA},
			want: lookups{
				"r.test:5000/app": "r.test:5000/v2/app {cas=2}",
				"docker.io/a/b":   "index.docker.io/v2/a/b {client-certificate}",
				"q.test:5000/app": "q.test:5000/v2/app {cas=1}",
				"empty.test/app":  "",
				"r.test/app":      "",
			}},
	})
}

func TestCertDirErrors(t *testing.T) {
	refused(t, "certs/r.test/c.cert", map[string]string{certA: "there is no c.key beside it"})
	refused(t, "certs/r.test/c.key", map[string]string{keyA: "there is no c.cert beside it"})
	refused(t, "certs/r.test/ca.crt", map[string]string{strings.ReplaceAll(certA, "\n", " "): "is damaged"})
	refused(t, "containerd/r.test/ca.crt", map[string]string{secret: "holds no PEM certificate"})
	_, err := files{"certs/r.test/c.cert": certA, "certs/r.test/c.key": keyB}.load(t)
	if err == nil || !strings.Contains(err.Error(), "c.key: not a PEM certificate with its matching") {
		t.Errorf("got %v", err)
	}
}

// offered returns the name in the client certificate that r.test would be given, or "" for none.
func offered(t *testing.T, cfg *hosts.Config, acceptableCAs ...[]byte) string {
	t.Helper()
	found, err := endpoints(cfg, "r.test/app", route.Direct)
	must(t, err)
	cert, err := found[0].ClientCertificate(&tls.CertificateRequestInfo{
		Version: tls.VersionTLS13, SignatureSchemes: []tls.SignatureScheme{tls.Ed25519}, AcceptableCAs: acceptableCAs,
	})
	must(t, err)
	if cert.Leaf == nil {
		return ""
	}
	return cert.Leaf.Subject.CommonName
}

func TestClientCertificateFollowsItsFiles(t *testing.T) {
	const cert, key = "certs/r.test/c.cert", "certs/r.test/c.key"
	cfg, err := files{cert: certA, key: keyA}.load(t)
	must(t, err)
	dir, err := os.Getwd()
	must(t, err)
	t.Chdir(t.TempDir())
	for _, step := range []struct {
		name  string
		write files
		want  string
	}{
		{"at first", nil, "a"},
		{"the certificate is ahead of its key", files{cert: certB}, "a"},
		{"the chain is cut off", files{cert: certB + certA[:100], key: keyB}, "a"},
		{"both are written", files{cert: certB + certA}, "b"},
		{"the key is truncated", files{key: ""}, "b"},
	} {
		step.write.write(t, dir)
		if got := offered(t, cfg); got != step.want {
			t.Errorf("%s: got %q, want %q", step.name, got, step.want)
		}
	}
	must(t, os.Remove(filepath.Join(dir, cert)))
	if got := offered(t, cfg); got != "b" {
		t.Errorf("without the file: got %q", got)
	}
}

func TestClientCertificateSuitsTheServer(t *testing.T) {
	cfg, err := files{"certs/r.test/1.cert": certA + keyA, "certs/r.test/2.cert": certB + keyB}.load(t)
	must(t, err)
	b, err := tls.X509KeyPair([]byte(certB), []byte(keyB))
	must(t, err)
	if first, second, none := offered(t, cfg), offered(t, cfg, b.Leaf.RawIssuer), offered(t, cfg, []byte("other")); first != "a" || second != "b" || none != "" {
		t.Errorf("got %q, %q and %q", first, second, none)
	}
}
