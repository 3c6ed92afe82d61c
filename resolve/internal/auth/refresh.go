package auth

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A rotation is what is known about a credential's refresh token. An endpoint may take each
// once, and give the next in its response: https://www.rfc-editor.org/rfc/rfc6749#section-6.
// Then requests must take turns, and the credential's own refresh token is soon useless.
type rotation struct {
	newest   string // empty until the endpoint has given one
	reusable bool   // the endpoint is known to leave the refresh token as it is
}

func (t *Transport) rotation(m *method) rotation {
	r, _ := t.Registry.Cache.logins.rotations.Get(t.loginKey(m))
	return r
}

// refresh asks for a token with a refresh token, in turn with the other requests that use it.
// Those that have waited for one turn for too long pass it, and take turns among themselves.
func (t *Transport) refresh(req *http.Request, m *method) answer {
	ctx := req.Context()
	var passed []flight.Share[answer]
	for ctx.Err() == nil && !t.rotation(m).reusable {
		var own atomic.Bool
		before := t.rotation(m)
		turn := t.Registry.Cache.logins.turns.Go(fmt.Sprint(t.loginKey(m), len(passed)), func() answer {
			own.Store(true)
			return t.catch(func() answer { return t.refreshNow(req, m) })
		})
		got, ended := turn.Wait(ctx, time.Now().Add(mostPatience))
		switch {
		case !ended && own.Load():
			got, ended = turn.Wait(ctx, time.Time{})
		case !ended:
			passed = append(passed, turn)
		}
		if !ended || !own.Load() {
			continue
		}
		// A slow request may have used the refresh token up. Then its response holds the next.
		if got.token != nil || !got.failure.Refused() || passed == nil {
			return got
		}
		if passed[0].Wait(ctx, time.Time{}); t.rotation(m) == before {
			return got
		}
		passed = nil
	}
	return t.refreshNow(req, m)
}

// refreshNow sends the newest refresh token. If that is refused, it tries the
// credential's own, which may outlive those that came after it.
func (t *Transport) refreshNow(req *http.Request, m *method) (got answer) {
	if req.Context().Err() != nil {
		return answer{failure: verdict.Interrupted(t.tokenRequest(req, m, nil))}
	}
	// The wait for its turn must not leave the request too little time to bring the next refresh token.
	ctx, cancel := t.detach(req.Context())
	defer cancel()
	known := t.rotation(m)
	t.Secrets.with(known.newest)
	for _, sent := range slices.Compact([]string{cmp.Or(known.newest, t.Credential.IdentityToken), t.Credential.IdentityToken}) {
		var next string
		got, next = t.exchange(req.WithContext(ctx), m, refreshGrant(sent))
		if got.token != nil {
			if known.reusable = next == "" || next == sent || len(next) > maxCachedToken; !known.reusable {
				known.newest = next
			}
			t.Registry.Cache.logins.rotations.Put(t.loginKey(m), known, bounded.Charge{Owner: t.Tenant, Bytes: len(known.newest)})
		}
		if got.token != nil || !got.failure.Refused() {
			break
		}
	}
	return got
}
