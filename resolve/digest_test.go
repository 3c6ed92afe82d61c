package resolve_test

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
)

func TestDigest(t *testing.T) {
	bothAuths(t, func(t *testing.T, w *world) {
		got := rig.Resolves(t, w.alice(), image, w.digest)
		rig.Equal(t, "String", got.String(), host+"/team/app@"+w.digest)
		rig.Equal(t, "Tagged", got.Tagged(), image+"@"+w.digest)
		rig.Equal(t, "MediaType", got.MediaType, "application/vnd.oci.image.manifest.v1+json")
		rig.Equal(t, "Trace", got.Trace.String(), "pullsecrets secret a/alice: accepted")

		rig.Resolves(t, w.alice(), image, w.registry.Push("team/app:v1")) // tags move
		rig.Resolves(t, w.alice(), "REG.example:443/team/app", w.registry.Push("team/app:latest"))
	})
}

func TestHundredLookups(t *testing.T) {
	bothAuths(t, func(t *testing.T, w *world) {
		resolver := w.root.For(w.with("stale:wrong", "alice:"+password))
		for range 100 {
			rig.Resolves(t, resolver, image, w.digest)
		}
		if requests, reads := w.registry.Count(), w.cluster.Reads.Load(); requests > 103 || reads > 4 {
			t.Errorf("%d registry requests and %d reads, want at most 103 and 4", requests, reads)
		}
	})
	t.Run("at once", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		resolver := w.alice()
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() {
				if _, err := resolver.Digest(t.Context(), image); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		if requests := w.registry.Count(); requests > 102 {
			t.Errorf("%d registry requests, want at most 102", requests)
		}
	})
}

func TestNoIO(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	for input, skipped := range map[string]bool{image + "@" + sha: false, "nginx@" + sha: false, "ko.local/cmd/queue:abc": true, "dev.local/a": true, "Kind.Local/a:b": true} {
		got, err := w.alice().Digest(t.Context(), input)
		rig.NoError(t, err)
		rig.Equal(t, "String and Tagged", []string{got.String(), got.Tagged()}, []string{input, input})
		rig.Equal(t, "Skipped", got.Skipped, skipped)
	}
	got, err := resolve.New(w.chain, resolve.Options{Transport: w.Transport(), Skip: func(r string) bool { return r == host }}).Digest(t.Context(), image)
	rig.NoError(t, err)
	rig.Equal(t, "skipped by the caller's list", got.Skipped, true)
	rig.Equal(t, "requests and reads", w.registry.Count()+int(w.cluster.Reads.Load()), 0)
}

// These names parse alike with every release of go-containerregistry.
func TestNamesThatNodesAccept(t *testing.T) {
	resolver, sha512 := resolve.New(nil, resolve.Options{}), "sha512:"+strings.Repeat("a", 128)
	for input, want := range map[string]string{
		"localhost/a@" + sha: "localhost/a", "a@" + sha: "index.docker.io/library/a", "Reg.Example:5000/a:V1@" + sha512: "reg.example:5000/a",
		"docker.io/team/a@" + sha: "index.docker.io/team/a", "[::1]:5000/a@" + sha: "[::1]:5000/a", "team/a:v1@" + sha: "index.docker.io/team/a",
	} {
		got, err := resolver.Digest(t.Context(), input)
		rig.NoError(t, err)
		rig.Equal(t, input, got.Repository, want)
	}
}

func TestInvalidReference(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	ofLength := func(n int) string { return strings.Repeat("h", n-len(".test/a@"+sha)) + ".test/a@" + sha }
	_, err := w.root.Digest(t.Context(), ofLength(4096))
	rig.NoError(t, err)
	for input, want := range map[string]string{
		"": "empty", ofLength(4097): "limit of 4 KiB", "https://" + image: "URL scheme", " " + image: "white space", "reg.example/ä": "ASCII",
		"reg.example/Team/app": "lower case", "reg.example/app:": "does not parse", "reg.example/app@sha256:12": "does not parse",
		"reg.example/a/../b": "only dots", "reg.example/a//b": "empty", "reg.example/app:..": "only dots", "me:" + password + "@" + image: "[redacted]@reg.example",
	} {
		rig.Fails(t, w.root, input, keychain.InvalidReference, want)
	}
}

func TestTenants(t *testing.T) {
	bothAuths(t, func(t *testing.T, w *world) {
		w.registry.SetFault(keychaintest.Fault{Delay: 20 * time.Millisecond})
		a, b := w.alice(), w.root.For(keychain.Workload{Namespace: "b", PullSecrets: []string{"alice"}})
		var callers sync.WaitGroup
		for resolver, want := range map[*resolve.Resolver]keychain.Reason{a: "", b: keychain.Unauthorized, w.root: keychain.Unauthorized} {
			for range 10 {
				callers.Go(func() {
					if _, err := resolver.Digest(t.Context(), image); keychain.ReasonOf(err) != want {
						t.Errorf("error = %v, want %q", err, want)
					}
				})
			}
		}
		callers.Wait()
	})
}

func TestTwoSecretsForTwoRepositories(t *testing.T) {
	bothAuths(t, func(t *testing.T, w *world) {
		resolver := w.root.For(w.with("web:one", "db:two"))
		for user, pw := range map[string]string{"web": "one", "db": "two"} {
			w.registry.AddUser(user, pw, 0)
			w.registry.Allow(user, user, keychaintest.CanPull)
		}
		web, db := w.registry.Push("web:1"), w.registry.Push("db:1")
		for range 2 {
			rig.Resolves(t, resolver, host+"/web:1", web)
			rig.Resolves(t, resolver, host+"/db:1", db)
		}
	})
}

func TestRotatedSecretIsFollowedAtOnce(t *testing.T) {
	bothAuths(t, func(t *testing.T, w *world) {
		resolver := w.alice()
		rig.Resolves(t, resolver, image, w.digest)
		w.registry.AddUser("alice", "rotated", keychaintest.CanPull)
		w.registry.RevokeTokens()
		w.with("alice:rotated")
		rig.Resolves(t, resolver, image, w.digest)
	})
}

func TestNotFound(t *testing.T) {
	bothAuths(t, func(t *testing.T, w *world) {
		resolver := w.root.For(w.with("stale:wrong", "alice:"+password, "unused:x"))
		first := rig.Fails(t, resolver, host+"/team/app:v2", keychain.NotFound, "accepted secret a/alice", `no tag "v2"`, "a/unused: found")
		rig.Equal(t, "the second text", ptr.To(rig.Fails(t, resolver, host+"/team/app:v2", keychain.NotFound)).Error(), first.Error())
		rig.Fails(t, resolver, host+"/team/ap:v1", keychain.NotFound, `no repository "team/ap"`)
	})
	t.Run("Docker Hub gets no GET", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		hub := w.Registry("index.docker.io", keychaintest.RegistryOptions{})
		hub.Allow(keychaintest.Everyone, "library/*", keychaintest.CanPull)
		digest := hub.Push("library/nginx:1.27")
		rig.Equal(t, "Tagged", rig.Resolves(t, w.root, "nginx:1.27", digest).Tagged(), "index.docker.io/library/nginx:1.27@"+digest)
		before := hub.Count()
		rig.Fails(t, w.root, "docker.io/nginx:0", keychain.NotFound, "anonymous access")
		rig.Equal(t, "requests", seen(hub.Server, before), []string{"HEAD /v2/library/nginx/manifests/0"})
	})
}

func TestHeadWithoutDigest(t *testing.T) {
	manifest := func(size int) string {
		const text = `{"schemaVersion":2}`
		return text + strings.Repeat(" ", size-len(text))
	}
	for name, tt := range map[string]struct {
		head         int
		body, stated string
		want         string
	}{
		"the body is hashed":     {head: 200, body: manifest(100)},
		"HEAD is not allowed":    {head: 405, body: manifest(100)},
		"only HEAD says 404":     {head: 404, body: manifest(100)},
		"just under the limit":   {head: 200, body: manifest(4 << 20)},
		"just over the limit":    {head: 200, body: manifest(4<<20 + 1), want: "limit of 4 MiB"},
		"a captive portal":       {head: 200, body: "<html>", want: "not a manifest"},
		"a digest that is false": {head: 200, body: manifest(100), stated: sha, want: "does not have the digest"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			server := w.serve(host, func(rw http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodHead {
					rw.Header().Set("Docker-Content-Digest", "sha256:short")
					rw.WriteHeader(tt.head)
					return
				}
				rw.Header().Set("Docker-Content-Digest", tt.stated)
				_, _ = io.WriteString(rw, tt.body)
			})
			if tt.want != "" {
				rig.Fails(t, w.root, image, keychain.RegistryUnavailable, tt.want)
			} else {
				rig.Resolves(t, w.root, image, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(tt.body))))
			}
			rig.Equal(t, "requests", seenAt(server, "/manifests/"), []string{"HEAD /v2/team/app/manifests/v1", "GET /v2/team/app/manifests/v1"})
		})
	}
}

func TestFaults(t *testing.T) {
	for name, tt := range map[string]struct {
		fault  keychaintest.Fault
		reason keychain.Reason
		text   string
	}{
		"401":   {keychaintest.Fault{Status: 401}, keychain.Unauthorized, "401 Unauthorized"},
		"403":   {keychaintest.Fault{Status: 403}, keychain.Unauthorized, "403 Forbidden"},
		"400":   {keychaintest.Fault{Status: 400}, keychain.RegistryUnavailable, "400 Bad Request"},
		"429":   {keychaintest.Fault{Status: 429}, keychain.RateLimited, "429"},
		"503":   {keychaintest.Fault{Status: 503, Body: "<html>ray 1234</html>"}, keychain.RegistryUnavailable, "503 Service Unavailable;"},
		"reset": {keychaintest.Fault{Reset: true}, keychain.RegistryUnavailable, "the connection was lost"},
	} {
		for _, tt.fault.Path = range []string{"", "/token", "/manifests/"} {
			t.Run(name+" at "+tt.fault.Path, func(t *testing.T) {
				w := newWorld(t, keychaintest.RegistryOptions{})
				w.registry.SetFault(tt.fault)
				_, first := w.alice().Digest(rig.Within(t, time.Second), image) // the deadline cuts the retries short
				rig.Error(t, first, tt.reason, tt.text)
				_, second := w.alice().Digest(rig.Within(t, time.Second), image)
				rig.Equal(t, "the second text", fmt.Sprint(second), first.Error())
				w.registry.Heal()
				rig.Resolves(t, w.alice(), image, w.digest)
			})
		}
	}
}

func TestPassingFaultsAreRetried(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	for _, fault := range []keychaintest.Fault{{Status: 502, Times: 2}, {Reset: true, Times: 2}, {Status: 429, RetryAfter: time.Second, Times: 1}} {
		w.registry.SetFault(fault)
		rig.Resolves(t, w.alice(), image, w.digest)
	}
}

func TestRetryAfterThatCannotFit(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	w.registry.SetFault(keychaintest.Fault{Status: 429, RetryAfter: time.Hour})
	rig.Equal(t, "RetryAfter", rig.Fails(t, w.alice(), image, keychain.RateLimited).RetryAfter, time.Hour)
	rig.Equal(t, "requests", w.registry.Count(), 1)
}

func TestDeadlines(t *testing.T) {
	for _, path := range []string{"", "/token", "/manifests/"} {
		t.Run("hung at "+path, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			w.registry.SetFault(keychaintest.Fault{Hang: true, Path: path})
			patient := make(chan error)
			_, err := resolve.New(w.chain, resolve.Options{Transport: w.Transport(), Timeout: 300 * time.Millisecond}).For(w.with("alice:"+password)).Digest(t.Context(), image)
			rig.Error(t, err, keychain.RegistryUnavailable, "in time")
			rig.Equal(t, "wraps the deadline", errors.Is(err, context.DeadlineExceeded), true)

			// The caller that leads a shared request leaves; one that waits for it must not fail.
			ctx, leave := context.WithCancel(t.Context())
			go func() {
				time.Sleep(100 * time.Millisecond)
				time.AfterFunc(100*time.Millisecond, leave)
				_, err := w.alice().Digest(t.Context(), image)
				patient <- err
			}()
			_, err = w.alice().Digest(ctx, image)
			rig.Error(t, err, keychain.Canceled)
			w.registry.Heal()
			rig.NoError(t, <-patient)
		})
	}
}

func TestUnreachable(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	rig.Fails(t, w.root, "nowhere.example/app", keychain.RegistryUnavailable, "connection refused")
	w.SetDNS(host, keychaintest.NoSuchHost)
	rig.Fails(t, w.root, image, keychain.DNSFailure, "no such host", "skip list")
	w.SetDNS(host, keychaintest.NoAnswer)
	// One of them pings, and the others wait for it.
	for _, result := range w.root.DigestAll(rig.Within(t, 500*time.Millisecond), []string{image, image + "a", image + "b"}) {
		rig.Error(t, result.Err, keychain.DNSFailure, "no answer from DNS")
	}
}

func TestPrivateCA(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	untrusting := w.Transport().Clone()
	untrusting.TLSClientConfig.RootCAs = x509.NewCertPool()
	// Even where plain HTTP is allowed, a bad certificate does not lead to it.
	plain := w.Registry(host, keychaintest.RegistryOptions{PlainHTTP: true})
	resolver := resolve.New(w.chain, resolve.Options{Transport: untrusting, PlainHTTP: []string{host}})
	rig.Fails(t, resolver.For(w.with("alice:"+password)), image, keychain.TLSFailure, "unknown authority", "private CA")
	rig.Equal(t, "plain requests", plain.Count(), 0)
}

func TestPlainHTTP(t *testing.T) {
	for address, loopback := range map[string]bool{"reg.example:5000": false, "10.0.0.1:5000": false, "localhost:5000": true, "127.0.0.1:5000": true} {
		t.Run(address, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			registry := w.Registry(address, keychaintest.RegistryOptions{PlainHTTP: true})
			registry.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
			digest, workload := registry.Push("app:1"), keychain.Workload{Namespace: "a"}
			if loopback {
				rig.Resolves(t, w.root, address+"/app:1", digest)
			} else {
				rig.Fails(t, w.root, address+"/app:1", keychain.TLSFailure, "plain HTTP", "PlainHTTP")
			}
			rig.Fails(t, w.root.For(workload), address+"/app:1", keychain.TLSFailure)
			rig.Fails(t, resolve.New(w.chain.For(workload), resolve.Options{Transport: w.Transport()}), address+"/app:1", keychain.TLSFailure)
			rig.Resolves(t, resolve.New(w.chain, resolve.Options{Transport: w.Transport(), PlainHTTP: []string{address}}).For(workload), address+"/app:1", digest)
		})
	}
}

func TestDigestAll(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	var running, most atomic.Int32
	release := make(chan struct{})
	w.serve("slow.example", func(rw http.ResponseWriter, _ *http.Request) {
		if n := running.Add(1); n > most.Load() {
			if most.Store(n); n == 3 {
				close(release)
			}
		}
		<-release
		running.Add(-1)
		rw.Header().Set("Docker-Content-Digest", sha)
	})
	images := []string{image, "Bad", host + "/team/app:v2", image}
	for i := range 9 {
		images = append(images, fmt.Sprintf("slow.example/app:%d", i))
	}
	results := resolve.New(w.chain, resolve.Options{Transport: w.Transport(), Concurrency: 3}).For(w.with("alice:"+password)).DigestAll(t.Context(), images)
	var got []string
	for i, r := range results {
		rig.Equal(t, "Input", r.Image.Input, images[i])
		got = append(got, r.Image.Digest+string(keychain.ReasonOf(r.Err)))
	}
	rig.Equal(t, "results", got[:5], []string{w.digest, "InvalidReference", "NotFound", w.digest, sha})
	rig.Equal(t, "lookups at once", most.Load(), 3)
	rig.Equal(t, "reads of the ServiceAccount and its secret", w.cluster.Reads.Load(), 2)
}

func TestClosingTheChainReleasesConnections(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() == "mine/1" {
			w.Header().Set("Docker-Content-Digest", sha)
		}
	}))
	defer server.Close()
	before := goleak.IgnoreCurrent()
	chain := keychain.New(keychain.Options{})
	resolver := resolve.New(chain, resolve.Options{UserAgent: "mine/1"})
	rig.Resolves(t, resolver, server.Listener.Addr().String()+"/app", sha)
	rig.NoError(t, chain.Close())
	goleak.VerifyNone(t, before)
	rig.Fails(t, resolver, image, keychain.Canceled)
}
