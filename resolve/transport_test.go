package resolve_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/stream"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
)

var ref = name.MustParseReference(image)

func through(r *resolve.Resolver) remote.Option { return remote.WithTransport(r.Transport()) }

func randomImage(t *testing.T) (v1.Image, string) {
	img, err := random.Image(4096, 3)
	rig.NoError(t, err)
	digest, err := img.Digest()
	rig.NoError(t, err)
	return img, digest.String()
}

// pusher has a read-only secret first, and then one that can push.
func (w *world) pusher() keychain.Workload {
	w.registry.AddUser("ci", "push-"+password, keychaintest.CanPull|keychaintest.CanPush)
	return w.with("alice:"+password, "ci:push-"+password)
}

// send makes a request through the resolver's transport, and reads all of the response.
func send(t *testing.T, r *resolve.Resolver, method, url string, body io.Reader) (http.Header, string, error) {
	req, err := http.NewRequestWithContext(t.Context(), method, url, body)
	rig.NoError(t, err)
	resp, err := r.Transport().RoundTrip(req)
	if err != nil {
		return nil, "", err
	}
	defer resp.Body.Close()
	rig.Equal(t, "Authorization in the response's request", resp.Request.Header.Get("Authorization"), "")
	text, err := io.ReadAll(resp.Body)
	return resp.Header, string(text), err
}

func TestTransportReads(t *testing.T) {
	bothAuths(t, func(t *testing.T, w *world) {
		resolver := w.root.For(w.with("stale:wrong", "alice:"+password))
		if _, ok := resolver.Transport().(*transport.Wrapper); !ok {
			t.Fatal("it is no *transport.Wrapper")
		}
		img, err := remote.Image(ref, through(resolver))
		rig.NoError(t, err)
		w.registry.RevokeTokens() // the layers are read long after
		rig.NoError(t, validate.Image(img, validate.Fast))

		before := w.registry.Count()
		tags, err := remote.List(ref.Context(), through(resolver))
		rig.NoError(t, err)
		rig.Equal(t, "tags", tags, []string{"v1"})
		digest, err := crane.Digest(image, crane.WithTransport(resolver.Transport()), crane.WithAuth(authn.Anonymous))
		rig.NoError(t, err)
		rig.Equal(t, "digest", digest, w.digest)
		rig.Equal(t, "warm requests", w.registry.Count()-before, 2)
	})
}

func TestTransportNamesCauses(t *testing.T) {
	bothAuths(t, func(t *testing.T, w *world) {
		_, err := remote.Get(ref, through(w.root.For(w.with("stale:wrong"))))
		rig.Error(t, err, keychain.Unauthorized, "secret a/stale: refused")
		answer, _ := errs.AsType[*transport.Error](err)
		rig.Equal(t, "the status inside", answer.StatusCode, http.StatusUnauthorized)

		_, err = remote.Get(ref.Context().Tag("v2"), through(w.alice()))
		rig.Equal(t, "reason", keychain.ReasonOf(err), keychain.NotFound)
		rig.Contains(t, err.Error(), "MANIFEST_UNKNOWN")

		w.registry.SetFault(keychaintest.Fault{Hang: true})
		_, err = remote.Get(ref, through(w.alice()), remote.WithContext(rig.Within(t, 200*time.Millisecond)))
		rig.Error(t, err, keychain.RegistryUnavailable)
		rig.Equal(t, "wraps the deadline", errors.Is(err, context.DeadlineExceeded), true)

		w.registry.SetFault(keychaintest.Fault{Status: 429, RetryAfter: time.Hour})
		_, err = remote.Get(ref, through(w.alice()))
		rig.Equal(t, "RetryAfter", rig.Error(t, err, keychain.RateLimited).RetryAfter, time.Hour)
	})
}

func TestTransportManifestLimit(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	for size, want := range map[int]keychain.Reason{4 << 20: "", 4<<20 + 1: keychain.RegistryUnavailable} {
		w.registry.SetFault(keychaintest.Fault{Path: "/manifests/", Status: 200, Body: strings.Repeat(" ", size)})
		_, _, err := send(t, w.alice(), http.MethodGet, "https://"+host+"/v2/team/app/manifests/v1", nil)
		rig.Equal(t, "the reason", keychain.ReasonOf(err), want)
	}
}

func TestPush(t *testing.T) {
	bothAuths(t, func(t *testing.T, w *world) {
		none := authn.NewMultiKeychain()
		rig.Error(t, remote.CheckPushPermission(ref, none, w.alice().Transport()), keychain.Unauthorized, "secret a/alice: refused")

		resolver := w.root.For(w.pusher())
		img, digest := randomImage(t)
		rig.NoError(t, remote.Write(ref, img, through(resolver)))
		rig.Equal(t, "who pulls", rig.Resolves(t, resolver, image, digest).Trace[0].Outcome, keychain.OutcomeAccepted)
		// One job, because go-containerregistry's writer has a data race when it mounts layers in parallel.
		rig.NoError(t, crane.Copy(image, host+"/team/copy:v1", crane.WithTransport(resolver.Transport()), crane.WithAuth(authn.Anonymous), crane.WithJobs(1)))
		rig.Resolves(t, resolver, host+"/team/copy:v1", digest)
		rig.NoError(t, remote.WriteLayer(ref.Context(), stream.NewLayer(io.NopCloser(strings.NewReader("streamed"))), through(resolver)))
		rig.NoError(t, remote.Delete(ref, through(resolver)))
		rig.Fails(t, resolver, image, keychain.NotFound)
	})
}

func TestPushPastFaults(t *testing.T) {
	for name, fault := range map[string]keychaintest.Fault{
		"a token that lapses at a chunk":      {Method: http.MethodPatch, Status: 401, Times: 1},
		"a token that lapses at the manifest": {Method: http.MethodPut, Path: "/manifests/", Status: 401, Times: 1},
		"a connection lost at a chunk":        {Method: http.MethodPatch, Reset: true, Times: 1},
		"a 503 at a chunk":                    {Method: http.MethodPatch, Status: 503, Times: 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			w.registry.SetFault(fault)
			img, digest := randomImage(t)
			rig.NoError(t, remote.Write(ref, img, through(w.root.For(w.pusher()))))
			rig.Resolves(t, w.alice(), image, digest)
		})
	}
}

func TestUploadKeepsItsCredential(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{Basic: true})
	w.registry.AddUser("second", "two", keychaintest.CanPush)
	w.registry.AddUser("first", "one", 0)
	resolver := w.root.For(w.with("first:one", "second:two"))
	open := func() string {
		header, _, err := send(t, resolver, http.MethodPost, "https://"+host+"/v2/team/app/blobs/uploads/", nil)
		rig.NoError(t, err)
		return "https://" + host + header.Get("Location")
	}
	location := open()

	// Now only the first can push, and a new upload learns that.
	w.registry.Allow("first", "*", keychaintest.CanPush)
	w.registry.Allow("second", "*", 0)
	open()
	_, _, err := send(t, resolver, http.MethodPatch, location, strings.NewReader("chunk"))
	rig.Error(t, err, keychain.Unauthorized, "another credential opened this upload")
	for _, r := range w.registry.Requests() {
		if user, _, _ := (&http.Request{Header: r.Header}).BasicAuth(); r.Method == http.MethodPatch {
			rig.Equal(t, "who sent the chunk", user, "second")
		}
	}
}

type closeRecorder struct {
	io.Reader
	closed chan struct{}
}

func (c closeRecorder) Close() error {
	close(c.closed)
	return nil
}

func TestBodyThatCannotBeReplayed(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{Basic: true})
	for target, reason := range map[string]keychain.Reason{host: keychain.Unauthorized, "nowhere.example": keychain.RegistryUnavailable} {
		body := closeRecorder{strings.NewReader("{}"), make(chan struct{})}
		_, _, err := send(t, w.root.For(w.pusher()), http.MethodPut, "https://"+target+"/v2/team/app/manifests/v2", body)
		rig.Error(t, err, reason)
		<-body.closed
	}
	rig.Equal(t, "requests", seen(w.registry.Server, 1), []string{"PUT /v2/team/app/manifests/v2"})
}

func TestBlobRedirect(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	w.Serve(redirectsTo("https://cdn.example/blob?signature="+password), host+"/v2/team/app/blobs/")
	cdn := w.serve("cdn.example", func(rw http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(rw, "layer") })
	_, body, err := send(t, w.alice(), http.MethodGet, "https://"+host+"/v2/team/app/blobs/"+sha, nil)
	rig.NoError(t, err)
	rig.Equal(t, "body", body, "layer")
	noCredentialReached(t, cdn)

	cdn.SetFault(keychaintest.Fault{Status: 403})
	_, _, err = send(t, w.alice(), http.MethodGet, "https://"+host+"/v2/team/app/blobs/"+sha, nil)
	rig.Error(t, err, keychain.RegistryUnavailable, "redirects to answered 403")
}

func TestPrivateAddressIsUpgraded(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	secure, plain := w.Registry("10.0.0.1", keychaintest.RegistryOptions{}), w.Registry("10.0.0.1", keychaintest.RegistryOptions{PlainHTTP: true})
	secure.AddUser("alice", password, keychaintest.CanPull)
	digest := secure.Push("app:1")
	got, err := remote.Head(name.MustParseReference("10.0.0.1/app:1"), through(w.alice()))
	rig.NoError(t, err)
	rig.Equal(t, "digest", got.Digest.String(), digest)
	rig.Equal(t, "plain requests", plain.Count(), 0)
}

// A slowReader pauses before its end.
type slowReader struct{ pause time.Duration }

func (s slowReader) Read([]byte) (int, error) {
	time.Sleep(s.pause)
	return 0, io.EOF
}

func TestTimeoutNeverCoversABlobsBody(t *testing.T) {
	const timeout = 500 * time.Millisecond
	w := newWorld(t, keychaintest.RegistryOptions{})
	server := w.serve(host, func(rw http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		rw.WriteHeader(http.StatusOK)
		_ = http.NewResponseController(rw).Flush()
		_, _ = io.Copy(rw, io.MultiReader(slowReader{2 * timeout}, strings.NewReader("late")))
	})
	resolver := resolve.New(w.chain, resolve.Options{Transport: w.Transport(), Timeout: timeout})
	const repo = "https://" + host + "/v2/team/app/"

	header, _, err := send(t, resolver, http.MethodPatch, repo+"blobs/uploads/1", io.MultiReader(bytes.NewReader([]byte("a")), slowReader{2 * timeout}))
	rig.Equal(t, "a slow upload is answered", header != nil, true)
	rig.Equal(t, "the answer's body, which is no blob, times out", errors.Is(err, context.DeadlineExceeded), true)
	_, body, err := send(t, resolver, http.MethodGet, repo+"blobs/"+sha, nil)
	rig.NoError(t, err)
	rig.Equal(t, "a slow download", body, "late")

	_, _, err = send(t, resolver, http.MethodGet, repo+"manifests/v1", nil)
	rig.Error(t, err, keychain.RegistryUnavailable, "in time")
	server.SetFault(keychaintest.Fault{Hang: true})
	for _, method := range []string{http.MethodGet, http.MethodPatch} {
		_, _, err = send(t, resolver, method, repo+"blobs/uploads/1", strings.NewReader("a"))
		rig.Error(t, err, keychain.RegistryUnavailable, "in time")
		rig.Equal(t, "wraps the deadline", errors.Is(err, context.DeadlineExceeded), true)
	}
}

func TestNewRepositoryThatOnlyAPushTokenSees(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	w.challenging(`Bearer realm="https://auth.example/token"`)
	w.Serve(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(rw, map[bool]string{true: `{"token": "good"}`, false: `{"token": "weak"}`}[slices.Contains(r.URL.Query()["scope"], "repository:new:push,pull")])
	}), "auth.example")
	header, _, err := send(t, w.alice(), http.MethodHead, "https://"+host+"/v2/new/blobs/"+sha, nil)
	rig.NoError(t, err)
	rig.Equal(t, "digest", header.Get("Docker-Content-Digest"), sha)
	rig.Fails(t, w.alice(), host+"/new:1", keychain.Unauthorized) // Digest never asks to push
}
