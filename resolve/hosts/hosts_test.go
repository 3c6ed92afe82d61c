package hosts_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/resolve/hosts"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// secret stands in the test files wherever a password would.
const secret = "hunter2hunter2"

// files maps relative paths to content. A path that ends in a slash is a directory.
type files map[string]string

// lookups maps a question to its answer, in the forms that ask documents.
type lookups map[string]string

// A scenario is a configuration and what it should answer.
type scenario struct {
	name  string
	files files
	code  []hosts.Registry
	want  lookups
}

// newPair returns a self-signed certificate and its key, as PEM.
func newPair(name string) (cert, key string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true}
	certDER, _ := x509.CreateCertificate(nil, template, template, public, private)
	keyDER, _ := x509.MarshalPKCS8PrivateKey(private)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

var (
	certA, keyA = newPair("a")
	certB, keyB = newPair("b")
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f files) write(t testing.TB, dir string) {
	t.Helper()
	for name, content := range f {
		path := filepath.Join(dir, name)
		if strings.HasSuffix(name, "/") {
			must(t, os.MkdirAll(path, 0o700))
			continue
		}
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(content), 0o600))
	}
}

// present names those of the tests' usual files that are in the working directory.
func present() hosts.Options {
	first := func(path string, alternatives ...string) string {
		for _, candidate := range append(alternatives, path) {
			if _, err := os.Stat(candidate); err == nil {
				return path
			}
		}
		return ""
	}
	return hosts.Options{
		Containerd:       []string{first("containerd"), first("containerd2")},
		ContainerdConfig: first("config.toml"),
		RegistriesConf:   first("registries.conf", "registries.conf.d"),
		RegistriesYAML:   first("registries.yaml"),
		DockerDaemon:     first("daemon.json"),
		CertDirs:         []string{first("certs"), first("certs2")},
	}
}

// load writes the files to a new working directory, and loads them.
func (f files) load(t *testing.T) (*hosts.Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	f.write(t, ".")
	return hosts.Load(present())
}

func endpoints(cfg *hosts.Config, name string, purpose route.Purpose) ([]route.Endpoint, error) {
	registry, repository, _ := strings.Cut(name, "/")
	return (*route.Table)(cfg).Endpoints(regname.Host(registry), repository, purpose)
}

// ask answers "host/repository", which may follow "digest ", "blob " or "direct ".
// The answer is the endpoints joined by " | ", an error's text, or "" for no route.
func ask(t *testing.T, cfg *hosts.Config, question string) string {
	t.Helper()
	purpose, name := route.ResolveTag, question
	if word, rest, ok := strings.Cut(question, " "); ok {
		purpose, name = map[string]route.Purpose{"digest": route.PullDigest, "blob": route.PullBlob, "direct": route.Direct}[word], rest
	}
	found, err := endpoints(cfg, name, purpose)
	if err != nil {
		return filepath.ToSlash(err.Error())
	}
	again, _ := endpoints(cfg, name, purpose)
	if !slices.Equal(found, again) {
		t.Errorf("%s: a second lookup gave other endpoints or other pointers", question)
	}
	registry, _, _ := strings.Cut(name, "/")
	var texts []string
	for _, e := range found {
		if e.Settings == nil || e.Mirror != (regname.Host(e.Host) != regname.Host(registry)) {
			t.Errorf("%s: %v has Mirror %t, or its settings are incomplete", question, e, e.Mirror)
		}
		texts = append(texts, describe(e))
	}
	return strings.Join(texts, " | ")
}

func (want lookups) check(t *testing.T, cfg *hosts.Config) {
	t.Helper()
	got := lookups{}
	for question := range want {
		got[question] = ask(t, cfg, question)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func run(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			cfg, err := s.files.load(t)
			must(t, err)
			cfg, err = cfg.With(s.code...)
			must(t, err)
			s.want.check(t, cfg)
		})
	}
}

// refused checks that each content of the file at path fails to load, with an
// error that names the file, has the given text, and shows no secret.
func refused(t *testing.T, path string, wantByContent map[string]string) {
	for content, want := range wantByContent {
		t.Run(want, func(t *testing.T) {
			_, err := files{path: content}.load(t)
			if err == nil {
				t.Fatalf("no error for %s", content)
			}
			if text := filepath.ToSlash(err.Error()); !strings.HasPrefix(text, path+": ") || !strings.Contains(text, want) || strings.Contains(text, secret[:7]) {
				t.Errorf("got %q for %s", text, content)
			}
		})
	}
}

// describe says where an endpoint is, and which of its settings are set.
func describe(e route.Endpoint) string {
	text := e.Host + e.Root + "/" + e.Repository
	if e.Namespace != "" {
		text += "?ns=" + e.Namespace
	}
	var set []string
	note := func(is bool, word string) {
		if is {
			set = append(set, word)
		}
	}
	note(e.Scheme == route.HTTPSOnly, "https")
	note(e.Scheme == route.HTTPOnly, "http")
	note(e.Scheme == route.HTTPSThenHTTP, "https-then-http")
	authorities := map[string]bool{}
	for _, text := range e.ExtraCAs {
		for block, rest := pem.Decode([]byte(text.Value())); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" {
				authorities[string(block.Bytes)] = true
			}
		}
	}
	note(len(authorities) > 0, fmt.Sprintf("cas=%d", len(authorities)))
	note(e.SkipVerify, "skip-verify")
	note(e.DialTimeout != 0, "dial="+e.DialTimeout.String())
	note(e.ClientCertificates != nil, "client-certificate")
	note(len(e.Header) > 0, fmt.Sprintf("headers=%d", len(e.Header)))
	note(e.Login != nil, "login")
	note(e.UseRegistryCredentials, "registry-credentials")
	note(e.AllowPlainRealm, "plain-realm")
	note(e.AllowPrivateRealm, "private-realm")
	note(e.AllowPrivateRedirect, "private-redirect")
	if set == nil {
		return text
	}
	return text + " {" + strings.Join(set, " ") + "}"
}
