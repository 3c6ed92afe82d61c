package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/dockerconfig"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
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

// The mirror has all that is pushed, so a client that believed it would write nothing.
func TestPushesPastAMirrorThatHasTheImage(t *testing.T) {
	for _, client := range []string{"go-containerregistry", "oras", "containerd"} {
		t.Run(client, func(t *testing.T) {
			var program string
			if client != "go-containerregistry" {
				program = build(t, "clients/"+client)
			}
			n := isolated(t)
			mirror, target := startDistribution(t, n, ""), startDistribution(t, n, startIssuer(t, n).config)
			digest := mirror.push(t, "team/app:v1")
			from, to := mirror.tag(t, "team/app:v1"), target.tag(t, "team/app:v1")
			n.WriteFile(".docker/config.json", []byte(rig.Auths(target.address, loginOf("writer"))))
			hostsDir := filepath.Dir(filepath.Dir(n.WriteFile("certs.d/"+target.address+"/hosts.toml",
				fmt.Appendf(nil, "server = 'http://%s'\n[host.'http://%s']\ncapabilities = ['pull', 'resolve']\n", target.address, mirror.address))))
			rig.Contains(t, mustRun(t, "", digestPath, "-hosts-dir", hostsDir, to.String()), digest) // the mirror is in effect

			if program != "" {
				mustRun(t, "", program, "-hosts-dir", hostsDir, from.String(), to.String())
			} else {
				config, err := hosts.Load(hosts.Options{Containerd: []string{hostsDir}})
				rig.NoError(t, err)
				transport := resolve.New(rig.Chain(t, keychain.Options{}, dockerconfig.New(dockerconfig.Options{})), resolve.Options{Hosts: config}).Transport()
				img, err := remote.Image(from)
				rig.NoError(t, err)
				rig.NoError(t, remote.Write(to, img, remote.WithTransport(onAnotherGoroutine{transport})))
			}
			pushed, err := remote.Image(to, asWriter())
			rig.NoError(t, err)
			rig.NoError(t, validate.Image(pushed))
			got, _ := pushed.Digest()
			rig.Equal(t, "the digest at the registry", got.String(), digest)
		})
	}
}

// onAnotherGoroutine wraps a transport as one that hedges or limits its requests would.
type onAnotherGoroutine struct{ next http.RoundTripper }

func (t onAnotherGoroutine) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	var call sync.WaitGroup
	call.Go(func() { resp, err = t.next.RoundTrip(req) }) //nolint:bodyclose // the caller gets it
	call.Wait()
	return resp, err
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
