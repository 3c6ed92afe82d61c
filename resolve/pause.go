package resolve

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	// maxPause is the longest that one Retry-After keeps later calls from a host.
	maxPause = time.Minute
	// shortPause is the longest that Digest waits for a pause that another call was told.
	// Its caller can requeue, and should not have all of its workers asleep.
	shortPause = 2 * time.Second
)

// A pauseKey names the calls that a Retry-After concerns: those with one
// credential at one host. Where tenants share the credential, or there is none, it
// concerns only one repository, so that no tenant can have the others paused.
type pauseKey struct {
	host *host
	sum  [sha256.Size]byte
}

// A pause is a Retry-After that later calls obey: https://www.rfc-editor.org/rfc/rfc9110#section-10.2.3.
type pause struct {
	until   time.Time
	failure *verdict.Failure
	// tenant and repository are those of the call that was told.
	tenant, repository string
}

func (c *client) pauseKey() pauseKey {
	var repository string
	if c.credential.Shared || c.credential.Anonymous() {
		repository = c.endpoint.Namespace + "/" + c.endpoint.Repository
	}
	login := c.credential.Config
	text := fmt.Appendf(nil, "%q", []string{repository, login.Username, login.Password, login.Auth, login.IdentityToken, login.RegistryToken})
	return pauseKey{c.host, sha256.Sum256(text)}
}

// Paused implements retry.Listener.
func (c *client) Paused(resp *http.Response, retryAfter time.Duration) {
	if verdict.LeftOrigin(resp.Request) || !verdict.Of(resp, nil).Retry {
		return
	}
	p := pause{time.Now().Add(min(retryAfter, maxPause)), c.Explainer().Explain(resp, nil), c.Tenant, c.endpoint.Repository}
	c.pauses.Put(c.pauseKey(), p, bounded.Charge{Owner: c.Tenant, Bytes: len(p.failure.Err.Message) + len(p.repository)})
	c.host.lastPaused.Store(ptr.To(time.Now()))
}

// awaitPause waits out a pause if that is within reason. Otherwise it returns the
// failure that began the pause, with the time that is left as its RetryAfter.
func (s *search) awaitPause(ctx context.Context, c *client) *verdict.Failure {
	if last := c.host.lastPaused.Load(); last == nil || time.Since(*last) > maxPause {
		return nil
	}
	p, ok := c.pauses.Get(c.pauseKey())
	left := time.Until(p.until)
	if !ok || left <= 0 {
		return nil
	}
	deadline, hasDeadline := ctx.Deadline()
	fits := !hasDeadline || left < time.Until(deadline)
	if fits && (s.patient || left <= shortPause) {
		if retry.Sleep(ctx, left) {
			return nil
		}
		return verdict.Interrupted(ctx, new(http.Request))
	}
	failure := *p.failure
	failure.Err = ptr.To(*failure.Err)
	failure.Err.RetryAfter = left
	if p.tenant != c.Tenant && p.repository != c.endpoint.Repository { // the response may name the other tenant's repository
		failure.Summary = fmt.Sprintf("%d to another request with this credential", failure.Status)
		failure.Err.Message, failure.Err.Err = "the registry answered "+failure.Summary, &transport.Error{StatusCode: failure.Status}
	}
	return &failure
}
