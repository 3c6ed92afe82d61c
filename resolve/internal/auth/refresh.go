package auth

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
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

// longestTurn is how long one request with a refresh token holds up the others.
const longestTurn = 3 * time.Second

// refresh asks for a token with a refresh token, in turn with the other requests that use it.
func (t *Transport) refresh(req *http.Request, m *method) answer {
	logins, key := t.Registry.Cache.logins, t.loginKey(m)
	release := logins.turns.Acquire(req.Context(), string(key[:]))
	if release == nil {
		return answer{failure: verdict.Interrupted(t.tokenRequest(req, m, nil))}
	}
	before, endTurn := t.rotation(m), sync.OnceFunc(release)
	defer endTurn()
	if before.reusable {
		endTurn()
	}
	slower, wasSlow := logins.slow.Get(key)
	inFlight, answered := context.WithCancel(context.Background())
	defer answered()
	overdue := time.AfterFunc(longestTurn, func() {
		logins.slow.Put(key, inFlight.Done(), bounded.Charge{Owner: t.Tenant})
		endTurn()
	})
	defer overdue.Stop()

	got := t.refreshNow(req, m)
	if got.token != nil || !got.failure.Refused() || !wasSlow {
		return got
	}
	// The slow request may have used the refresh token up. Then its response holds the next.
	overdue.Stop()
	answered()
	endTurn()
	select {
	case <-slower:
	case <-req.Context().Done():
	}
	if t.rotation(m) == before {
		return got
	}
	return t.refresh(req, m)
}

// refreshNow sends the newest refresh token. If that is refused, it tries the
// credential's own, which may outlive those that came after it.
func (t *Transport) refreshNow(req *http.Request, m *method) (got answer) {
	// It may bring the next refresh token, so it has time and a limit apart from those that wait for their turns.
	ctx, cancel := t.detach(req.Context(), t.Tenant+"/refresh")
	defer cancel()
	known := t.rotation(m)
	t.Secrets.with(known.newest)
	if !known.reusable {
		ctx = verdict.OnceOnly(ctx)
	}
	for _, sent := range slices.Compact([]string{cmp.Or(known.newest, t.Credential.IdentityToken), t.Credential.IdentityToken}) {
		var next string
		got, next = t.exchange(req.WithContext(ctx), m, refreshGrant(sent))
		if got.token != nil {
			known.reusable = next == "" || next == sent || len(next) > maxCachedToken
			if !known.reusable {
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
