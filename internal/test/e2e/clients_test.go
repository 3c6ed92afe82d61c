package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

func asWriter() remote.Option {
	return remote.WithAuth(&authn.Basic{Username: "writer", Password: passwords["writer"]})
}

func TestOtherClientsThroughTransport(t *testing.T) {
	for _, client := range []string{"oras", "containerd"} {
		for _, auth := range []string{"tokens", "htpasswd"} {
			t.Run(client+" with "+auth, func(t *testing.T) {
				program, n := build(t, "clients/"+client), isolated(t)
				config := htpasswdAuth(t, n)
				if auth == "tokens" {
					config = startIssuer(t, n).config
				}
				source, target := startDistribution(t, n, config), startDistribution(t, n, config)
				index, err := random.Index(1<<18, 2, 2)
				rig.NoError(t, err)
				digest, err := index.Digest()
				rig.NoError(t, err)
				from, to := source.tag(t, "team/app:v1"), target.tag(t, "team/copy:v2")
				rig.NoError(t, remote.WriteIndex(from, index, asWriter()))

				// The first login is stale, and with tokens the second can only pull.
				both := func(login string) string { return rig.Auths(source.address, login, target.address, login) }
				n.Setenv("DOCKER_AUTH_CONFIG", both("writer:stale"))
				_, stderr, _ := run(t, "", program, from.String(), to.String())
				rig.Contains(t, stderr, "Unauthorized", "DOCKER_AUTH_CONFIG: refused")
				n.WriteFile(".docker/config.json", []byte(both(loginOf("reader"))))
				n.WriteFile(".config/containers/auth.json", []byte(both(loginOf("writer"))))

				for range 2 { // the second time, all of it is there already
					rig.Equal(t, "the output", mustRun(t, "", program, from.String(), to.String()), digest.String()+"\n")
				}
				copied, err := remote.Index(to, asWriter())
				rig.NoError(t, err)
				rig.NoError(t, validate.Index(copied))
				got, _ := copied.Digest()
				rig.Equal(t, "the copy's digest", got, digest)
			})
		}
	}
}

func TestSkopeoPullsThroughTheHelper(t *testing.T) {
	const ecr = "111122223333.dkr.ecr.us-west-2.amazonaws.com"
	helper, n := build(t, "docker-credential-ctxchain"), isolated(t)
	aws := n.EKS(keychaintest.EKSOptions{})
	aws.Registry(ecr).Push("team/app:v1")
	public := n.Registry("public.example", keychaintest.RegistryOptions{})
	public.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
	public.Push("team/app:v1")
	for name, value := range map[string]string{"PATH": filepath.Dir(helper), "HTTPS_PROXY": n.Proxy().URL(), "NO_PROXY": "", "no_proxy": "", "SSL_CERT_FILE": n.WriteFile("ca.pem", n.CA())} {
		n.Setenv(name, value)
	}
	n.WriteFile(".config/containers/registries.conf", []byte(`credential-helpers = ["ctxchain"]`)) // for every registry
	pull := func(registry string) (stderr string, err error) {
		dir := t.TempDir()
		_, stderr, err = run(t, "", filepath.Join(tools, "skopeo/bin/skopeo"), "--insecure-policy", "copy", "docker://"+registry+"/team/app:v1", "dir:"+dir)
		if files, _ := os.ReadDir(dir); err == nil && len(files) != 4 { // its version, the manifest, the config and the layer
			err = fmt.Errorf("it wrote %v", files)
		}
		return stderr, err
	}
	for _, registry := range []string{ecr, "public.example"} {
		if stderr, err := pull(registry); err != nil {
			t.Fatalf("%s: %v\n%s", registry, err, stderr)
		}
	}

	aws.ECR.SetFault(keychaintest.Fault{Status: 400, Body: `{"__type": "AccessDeniedException"}`})
	stderr, _ := pull(ecr)
	rig.Contains(t, stderr, "ProviderDenied", "AccessDeniedException")
	rig.Equal(t, "a secret is in skopeo's output", strings.Contains(stderr, keychaintest.SecretMark), false)
}
