package resolve_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

func TestBlobThatIsCutOff(t *testing.T) {
	cutOff := func(*http.Request) (*http.Response, error) {
		body := io.MultiReader(strings.NewReader("the st"), iotest.ErrReader(io.ErrUnexpectedEOF))
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(body)}, nil
	}
	read := func(t *testing.T, r *resolve.Resolver, header http.Header) (string, error) {
		t.Helper()
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+host+"/v2/team/app/blobs/"+sha, nil)
		rig.NoError(t, err)
		req.Header = header
		resp, err := r.Transport().RoundTrip(req)
		rig.NoError(t, err)
		defer resp.Body.Close()
		data, err := io.ReadAll(resp.Body)
		return string(data), err
	}

	simulate(t, "by a mirror, which is then passed over for blobs", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`mirror.example/.*/blobs/`, cutOff), memhttp.On(`/blobs/`, memhttp.Respond(http.StatusOK, "the story")))
		resolver := s.resolverWith(resolve.Options{Hosts: mirroredAt(t, "mirror.example")}, goodLogin)
		for range 2 {
			_, err := read(t, resolver, nil)
			failure := rig.Error(t, err, keychain.RegistryUnavailable, "the blob from mirror.example was cut off: the connection was lost")
			rig.Equal(t, "the host", failure.Host, "mirror.example")
			rig.Equal(t, "what go-containerregistry looks for to start a copy anew", errors.Is(err, io.ErrUnexpectedEOF), true)
			wantNone(t, keychain.TenantMessage(err), "mirror.example")

			rig.Equal(t, "the host that resolves a tag", rig.Resolves(t, resolver, image, memhttp.Digest).Host, "mirror.example")
			data, err := read(t, resolver, nil)
			rig.NoError(t, err)
			rig.Equal(t, "the next read", data, "the story")
			time.Sleep(time.Minute)
		}
	})
	simulate(t, "by the only host that has it, which is still asked", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.Once(`mirror.example/.*/blobs/`, cutOff), memhttp.On(`mirror.example/.*/blobs/`, memhttp.Respond(http.StatusOK, "the story")),
			memhttp.On(`/blobs/`, memhttp.Error(http.StatusNotFound, "BLOB_UNKNOWN", "")))
		resolver := s.resolverWith(resolve.Options{Hosts: mirroredAt(t, "mirror.example")}, goodLogin)
		_, err := read(t, resolver, nil)
		rig.Error(t, err, keychain.RegistryUnavailable)
		data, _ := read(t, resolver, nil)
		rig.Equal(t, "the next read", data, "the story")
	})
	simulate(t, "for containerd, which goes on only after the bare error", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`/blobs/`, cutOff))
		_, err := read(t, s.resolver(goodLogin), http.Header{"Accept-Encoding": {"zstd;q=1.0, gzip;q=0.8, deflate;q=0.5"}})
		rig.Equal(t, "it is bare", err == io.ErrUnexpectedEOF, true) //nolint:errorlint // as containerd compares it
	})
}
