package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

func saveInFile(_ *testing.T, n *keychaintest.Network, address, password string) {
	n.WriteFile(".docker/config.json", []byte(rig.Auths(address, "reader:"+password)))
}

func saveInPass(t *testing.T, n *keychaintest.Network, address, password string) {
	if _, err := os.Stat(filepath.Join(os.Getenv("HOME"), ".password-store")); err != nil {
		t.Cleanup(func() { mustRun(t, "", "gpgconf", "--kill", "gpg-agent") }) // the one of this test's home
		mustRun(t, "", "gpg", "--batch", "--quiet", "--passphrase", "", "--quick-gen-key", "e2e@example.test", "future-default", "default", "never")
		mustRun(t, "", "pass", "init", "e2e@example.test")
	}
	mustRun(t, fmt.Sprintf(`{"ServerURL": %q, "Username": "reader", "Secret": %q}`, address, password), "docker-credential-pass", "store")
	n.WriteFile(".docker/config.json", fmt.Appendf(nil, `{"credsStore": "pass", "auths": {%q: {}}}`, address))
}

func TestDigestFromDistribution(t *testing.T) {
	for auth, config := range map[string]func(*testing.T, *keychaintest.Network) string{
		"htpasswd": htpasswdAuth,
		"token":    func(t *testing.T, n *keychaintest.Network) string { return startIssuer(t, n).config },
	} {
		for source, save := range map[string]func(*testing.T, *keychaintest.Network, string, string){"config.json": saveInFile, "docker-credential-pass": saveInPass} {
			t.Run(auth+" and "+source, func(t *testing.T) {
				n := isolated(t)
				for _, variable := range []string{"GNUPGHOME", "PASSWORD_STORE_DIR"} {
					n.Setenv(variable, "")
				}
				registry := startDistribution(t, n, config(t, n))
				digest, repo := registry.push(t, "team/app:v1"), registry.address+"/team/app"
				fails := func(image string, texts ...string) {
					t.Helper()
					stdout, stderr, err := run(t, "", digestPath, image)
					rig.Equal(t, "exit, stdout, and a secret on stderr", fmt.Sprint(err, stdout, strings.Contains(stderr, keychaintest.SecretMark)), "exit status 1false")
					rig.Contains(t, stderr, texts...)
				}

				fails(repo+":v1", "Unauthorized", "no credential was found")
				save(t, n, registry.address, keychaintest.SecretMark+"-stale")
				fails(repo+":v1", "Unauthorized", source+": refused")
				save(t, n, registry.address, passwords["reader"])
				rig.Equal(t, "stdout", mustRun(t, "", digestPath, repo+":v1"), repo+"@"+digest+"\n")
				fails(repo+":v2", "NotFound", source, `no tag "v2"`)
				fails("localhost:"+portOf(registry.address)+"/team/app:v1", "Unauthorized", "dockerconfig: empty")
			})
		}
	}
}
