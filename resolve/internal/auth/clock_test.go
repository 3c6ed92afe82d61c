package auth

import (
	"net/http"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
)

// The monotonic clock stops while a laptop sleeps, and a token's life does not.
func TestTokenExpiresByTheWallClock(t *testing.T) {
	layer := Transport{Next: memhttp.New(memhttp.On(``, memhttp.Token("a"))), Registry: &Registry{Cache: NewCache(nil)}, Credential: new(authn.AuthConfig)}
	got, _ := layer.exchange(new(http.Request), &method{realm: "https://r/token"}, nil)
	if at := got.token.renewAt; at.String() != at.Round(0).String() {
		t.Errorf("it is renewed at %v, which has a monotonic reading", at)
	}
}
