package auth

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	// leastTokenTime is how long a token endpoint has to answer, however soon the caller leaves.
	leastTokenTime = 30 * time.Second
	// maxSlowRefresh is how long a request that was refused waits for the refresh token that a slow one may bring.
	maxSlowRefresh = 30 * time.Second
)

// A login is what one credential has learnt about one token endpoint. It exists
// only where there is something to remember. Its fields are atomic.
type login struct {
	preferred atomic.Pointer[tokenForm] // the form whose token the registry last took

	// An endpoint may take each refresh token once, and give the next in its
	// response: https://www.rfc-editor.org/rfc/rfc6749#section-6. Then requests
	// must take turns, and the credential's own refresh token is soon useless.
	rotated  atomic.Pointer[string]
	reusable atomic.Bool // the endpoint is known to leave the refresh token as it is
	lastTurn atomic.Pointer[turn]
}

// Logins is what all the resolvers of one chain have learnt about token endpoints. They share
// it, since a refresh token that one has used up is gone for all. It is safe for concurrent use.
type Logins struct {
	bounded.Map[key, *login]
	closed context.Context //nolint:containedctx // it stands for the chain's life, and for no call's
	close  context.CancelFunc
}

// NewLogins returns an empty Logins.
func NewLogins() *Logins {
	l := new(Logins)
	l.closed, l.close = context.WithCancel(context.Background())
	return l
}

// Close ends each token request whose caller has left.
func (l *Logins) Close() { l.close() }

// detach returns the context for a token request that goes on after its caller has left.
// A token that arrives late still serves later calls, and may come with the only refresh token that works.
func (l *Logins) detach(caller context.Context) (context.Context, context.CancelFunc) {
	limit := leastTokenTime
	if deadline, ok := verdict.Deadline(caller); ok {
		limit = max(limit, time.Until(deadline))
	}
	ctx, cancel := context.WithTimeout(verdict.Detach(caller), limit)
	stop := context.AfterFunc(l.closed, func() {
		select {
		case <-caller.Done():
			cancel()
		case <-ctx.Done():
		}
	})
	return ctx, func() {
		stop()
		cancel()
	}
}

// loginKey leaves the Registry out: a refresh token is used up for all who hold it.
func (t *Transport) loginKey(m *method) key {
	c := t.Credential
	return newKey(nil, nil, m.realm, m.service, c.Username, c.Password, c.Auth, c.IdentityToken)
}

func (t *Transport) login(m *method) *login {
	return t.Registry.Cache.logins.Ensure(t.loginKey(m), bounded.Charge{Owner: t.Tenant}, func() *login { return new(login) })
}

// preferForm makes later token requests begin with this form.
func (t *Transport) preferForm(m *method, form tokenForm) {
	if _, known := t.Registry.Cache.logins.Get(t.loginKey(m)); known || form != t.tokenForms()[0] {
		t.login(m).preferred.Store(&form)
	}
}

func (t *Transport) preferredFirst(m *method, forms []tokenForm) []tokenForm {
	if l, ok := t.Registry.Cache.logins.Get(t.loginKey(m)); ok {
		if preferred := l.preferred.Load(); preferred != nil {
			return slices.Insert(slices.DeleteFunc(forms, func(f tokenForm) bool { return f == *preferred }), 0, *preferred)
		}
	}
	return forms
}

// refresh asks for a token with a refresh token, in turn with the other requests that use it.
func (t *Transport) refresh(req *http.Request, m *method) (*token, *verdict.Failure) {
	l := t.login(m)
	if l.reusable.Load() {
		return t.refreshNow(req, m, l)
	}
	ctx, own := req.Context(), &turn{done: make(chan struct{})}
	defer close(own.done)
	slow := l.takeTurn(ctx, own)
	newest := l.rotated.Load()
	got, failure := t.refreshNow(req, m, l)
	if failure == nil || !failure.Refused() || slow == nil {
		return got, failure
	}
	// The slow request may have used the refresh token up. Then its response holds the next.
	now := time.Now()
	if slow.wait(ctx, flight.WaitLimit(ctx, now, now, maxSlowRefresh)); l.rotated.Load() == newest {
		return nil, failure
	}
	return t.refreshNow(req, m, l)
}

// refreshNow sends the newest refresh token. If that is refused, it tries the
// credential's own, which may outlive those that came after it.
func (t *Transport) refreshNow(req *http.Request, m *method, l *login) (got *token, failure *verdict.Failure) {
	if ctx := req.Context(); ctx.Err() != nil {
		return nil, verdict.Interrupted(ctx, req.WithContext(verdict.ForToken(ctx)))
	}
	// The wait for its turn must not leave the request too little time to bring the next refresh token.
	ctx, cancel := t.Registry.Cache.logins.detach(req.Context())
	defer cancel()
	req = req.WithContext(ctx)

	refreshTokens := []string{t.Credential.IdentityToken}
	if rotated := l.rotated.Load(); rotated != nil {
		refreshTokens = slices.Insert(refreshTokens, 0, *rotated)
		t.Secrets.add(*rotated)
	}
	for _, sent := range refreshTokens {
		var next string
		if got, next, failure = t.exchange(req, m, byRefreshToken, refreshGrant(sent)); failure == nil {
			rotates := next != "" && next != sent && len(next) <= maxCachedToken
			if l.reusable.Store(!rotates); rotates {
				l.rotated.Store(&next)
				t.Registry.Cache.logins.Resize(t.loginKey(m), len(next))
			}
		}
		if failure == nil || !failure.Refused() {
			break
		}
	}
	return got, failure
}

// takeTurn waits until the last turn is over, or ctx ends. A turn that lasts too
// long is passed over by one waiting request, to which takeTurn returns it.
func (l *login) takeTurn(ctx context.Context, own *turn) (slow *turn) {
	for {
		last := l.lastTurn.Load()
		over := last == nil || last.wait(ctx, last.started.Add(tokenPatience))
		if ctx.Err() != nil {
			return nil
		}
		if own.started = time.Now(); !l.lastTurn.CompareAndSwap(last, own) {
			continue
		}
		if over {
			return nil
		}
		return last
	}
}

// A turn is one request's use of a refresh token. It is never changed once it is taken.
type turn struct {
	started time.Time
	done    chan struct{} // closed when it is over
}

// wait reports whether the turn is over before the limit and the end of ctx.
func (t *turn) wait(ctx context.Context, limit time.Time) bool {
	timer := time.NewTimer(time.Until(limit))
	defer timer.Stop()
	select {
	case <-t.done:
	case <-timer.C:
	case <-ctx.Done():
	}
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}
