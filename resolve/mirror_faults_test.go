package resolve_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

// A hostState is how one of scriptedHosts responds: with this status, or as one of the constants says.
type hostState int

const (
	hostHangs hostState = -1 - iota
	hostHasNoName
	hostIsSlow // it responds with 200 after 20 s
)

// scriptedHosts are open registries that are functions, so that a test can run on a fake clock.
type scriptedHosts struct {
	mu     sync.Mutex // guards the fields below
	states map[string]hostState
	asked  map[string]int
}

// twoHosts returns the world's registry and one mirror of it, in these states.
func twoHosts(t *testing.T, mirror, registry hostState) (*scriptedHosts, *resolve.Resolver) {
	s := &scriptedHosts{states: map[string]hostState{mirrorHost: mirror, host: registry}, asked: map[string]int{}}
	return s, resolve.New(rig.Chain(t, keychain.Options{}), resolve.Options{Transport: s, Hosts: mirroredAt(t, mirrorHost)})
}

func (s *scriptedHosts) set(host string, state hostState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.states[host] = state
}

func (s *scriptedHosts) count(host string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked[host]
}

func (s *scriptedHosts) RoundTrip(req *http.Request) (*http.Response, error) {
	s.mu.Lock()
	state := s.states[req.URL.Host]
	s.asked[req.URL.Host]++
	s.mu.Unlock()

	var responds <-chan time.Time
	switch state {
	case hostHasNoName:
		return nil, &net.DNSError{Err: "no such host", Name: req.URL.Host, IsNotFound: true}
	case hostHangs:
	case hostIsSlow:
		responds, state = time.After(20*time.Second), http.StatusOK
	default:
		responds = time.After(0)
	}
	select {
	case <-responds:
		return &http.Response{StatusCode: int(state), Header: http.Header{"Docker-Content-Digest": {sha}}, Body: &slowBody{req: req}}, nil
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}

// A slowBody of a blob takes a minute, and like a real one it ends with its request's context. Any other is empty.
type slowBody struct{ req *http.Request }

func (b *slowBody) Read([]byte) (int, error) {
	if strings.Contains(b.req.URL.Path, "/blobs/") {
		time.Sleep(time.Minute)
	}
	if err := b.req.Context().Err(); err != nil {
		return 0, err
	}
	return 0, io.EOF
}

func (*slowBody) Close() error { return nil }

// answeredBy checks which host resolves the image, and returns the time that this took on the fake clock.
func answeredBy(t *testing.T, r *resolve.Resolver, host string) time.Duration {
	t.Helper()
	began := time.Now()
	rig.Equal(t, "the host", rig.Resolves(t, r, image, sha).Host, host)
	return time.Since(began)
}

func TestMostTellingHost(t *testing.T) {
	for _, tt := range []struct {
		name             string
		mirror, registry hostState
		reason           keychain.Reason
		texts            []string
	}{
		{"a mirror's 503 does not hide the registry's 404", 503, 404, keychain.NotFound, []string{`no tag "v1"`, "503"}},
		{"nor does its refusal", 401, 404, keychain.NotFound, []string{`no tag "v1"`, "401"}},
		{"nor does its silence", hostHangs, 404, keychain.NotFound, []string{"no answer in time"}},
		{"a mirror's 404 does not hide an outage", 404, 503, keychain.RegistryUnavailable, []string{`no tag "v1"`, "503"}},
		{"nor a refusal", 404, 401, keychain.Unauthorized, []string{`no tag "v1"`, "no credential was found"}},
		{"nor silence", 404, hostHangs, keychain.RegistryUnavailable, []string{"no answer in time"}},
		{"the registry's limit outranks a mirror's outage", 503, 429, keychain.RateLimited, []string{"503", "429"}},
		{"behind an air gap the mirror's outage is the cause", 503, hostHasNoName, keychain.RegistryUnavailable, []string{"503", "does not resolve"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, r := twoHosts(t, tt.mirror, tt.registry)
				e := rig.Fails(t, r, image, tt.reason, append(tt.texts, "at "+mirrorHost+": ", "at "+host+": ")...)
				rig.Equal(t, "the target", e.Target, image)
			})
		})
	}
}

func TestHungMirror(t *testing.T) {
	t.Run("leaves half of a short deadline", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			_, r := twoHosts(t, hostHangs, 200)
			began := time.Now()
			_, err := r.Digest(rig.Within(t, 2*time.Second), image)
			rig.NoError(t, err)
			rig.Equal(t, "the time", time.Since(began), time.Second)
		})
	})
	t.Run("is passed over for a while, and then taken back", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			hosts, r := twoHosts(t, hostHangs, 200)
			rig.Equal(t, "the first lookup", answeredBy(t, r, host), 10*time.Second)
			rig.Equal(t, "the second lookup", answeredBy(t, r, host), 0)

			time.Sleep(time.Minute)
			var burst sync.WaitGroup
			for range 10 {
				burst.Go(func() { _, _ = r.Digest(t.Context(), image) })
			}
			burst.Wait()
			rig.Equal(t, "requests to the mirror", hosts.count(mirrorHost), 2)

			hosts.set(mirrorHost, 200)
			time.Sleep(time.Minute)
			answeredBy(t, r, mirrorHost)
			answeredBy(t, r, mirrorHost)
		})
	})
	for name, registry := range map[string]hostState{"has no name": hostHasNoName, "hangs": hostHangs} {
		t.Run("is still asked if the registry "+name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				hosts, r := twoHosts(t, hostHangs, 200)
				answeredBy(t, r, host)
				hosts.set(mirrorHost, 200)
				hosts.set(host, registry)
				answeredBy(t, r, mirrorHost)
				rig.Equal(t, "the next lookup", answeredBy(t, r, mirrorHost), 0)
			})
		})
	}
	t.Run("is not one whose caller cancelled", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			hosts, r := twoHosts(t, hostHangs, 200)
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, cancel)
			_, err := r.Digest(ctx, image)
			rig.Error(t, err, keychain.Canceled)
			rig.Equal(t, "requests to the registry", hosts.count(host), 0)
			hosts.set(mirrorHost, 200)
			answeredBy(t, r, mirrorHost)
		})
	})
}

func TestFailingMirror(t *testing.T) {
	t.Run("leaves a slow registry its time", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			_, r := twoHosts(t, 503, hostIsSlow)
			answeredBy(t, r, host)
		})
	})
	t.Run("is waited for if the registry is out of reach", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			hosts, r := twoHosts(t, 503, hostHasNoName)
			time.AfterFunc(2*time.Second, func() { hosts.set(mirrorHost, 200) })
			answeredBy(t, r, mirrorHost)
		})
	})
}

// A pull-through cache is slow while it fetches from its upstream.
func TestSlowMirrorBehindAnAirGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, r := twoHosts(t, hostIsSlow, hostHasNoName)
		_, err := r.Digest(rig.Within(t, time.Minute), image)
		rig.NoError(t, err)
	})
}

func TestMirrorsShareOfTimeNeverCoversABlobsBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts, r := twoHosts(t, 200, 200)
		_, _, err := send(t, r, http.MethodGet, "https://"+host+"/v2/team/app/blobs/"+sha, nil)
		rig.NoError(t, err)
		rig.Equal(t, "requests to the registry", hosts.count(host), 0)
	})
}
