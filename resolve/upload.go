package resolve

import (
	"context"
	"crypto/sha256"
	"net/http"
	"net/url"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// An upload is a blob upload that is open. Its later requests use the source that
// opened it, whatever their URLs look like. See
// https://github.com/opencontainers/distribution-spec/blob/main/spec.md#pushing-blobs.
type upload struct {
	// op and source are zero once it has moved to another host, which does not get that credential.
	op       operation
	source   string
	referral guard.Referral // by which it has moved
}

// An uploadKey is a hash of a workload and of the URL at which an upload goes on.
type uploadKey [sha256.Size]byte

func (r *Resolver) uploadKey(u *url.URL) uploadKey {
	// The query may be all that tells two uploads apart. A client reorders it, and adds to it.
	query := u.Query()
	query.Del("digest")
	query.Del("ns")
	return sha256.Sum256([]byte(r.workload + "\x00" + regname.Host(u.Host) + "\x00" + u.EscapedPath() + "?" + query.Encode()))
}

// trackUpload follows an upload from one Location to the next. If the guards forbid that, it closes resp and says why.
func (c *call) trackUpload(h *host, source string, resp *http.Response) *verdict.Failure {
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil
	}
	last := c.uploadKey(c.req.URL)
	next, err := resp.Location()
	if finished := c.req.Method == http.MethodDelete || (resp.StatusCode == http.StatusCreated && c.req.Method != http.MethodPatch); finished {
		c.uploads.Evict(last)
		return nil
	}
	if err != nil {
		return nil //nolint:nilerr // the upload goes on at the same URL, or the client will say that it cannot
	}

	open := upload{c.op, source, c.referral}
	open.op.from = ""
	if !c.registry || regname.Host(next.Host) != regname.Host(c.op.host()) {
		referral, blocked := h.guards.Redirect(resp.Request, next, true)
		if blocked != nil {
			verdict.Discard(resp)
			return verdict.New(verdict.Fail, verdict.Guarded(blocked).Err)
		}
		open = upload{referral: referral}
	}
	c.uploads.Evict(last)
	c.uploads.Put(c.uploadKey(next), open, bounded.Charge{Owner: c.tenant, Bytes: len(c.op.repo) + len(next.Host)})
	return nil
}

// keepScheme gives an upload's next URL at the registry the scheme that the caller
// used. We ignore that scheme, but oras-go refuses a step from HTTPS to plain HTTP.
func keepScheme(resp *http.Response, asked *url.URL) {
	if next, err := resp.Location(); err == nil && next.Host == asked.Host && next.Scheme == "http" && asked.Scheme == "https" {
		next.Scheme = asked.Scheme
		resp.Header.Set("Location", next.String())
	}
}

// A restartable error makes remote start a broken upload anew.
type restartable struct{ error }

func (restartable) Temporary() bool { return true }
func (r restartable) Unwrap() error { return r.error }

// waitToRestart obeys a Retry-After, which remote would not. It reports false if
// that does not fit the deadline, or if the retry layer has obeyed it already.
func (c *call) waitToRestart(ctx context.Context, retryAfter time.Duration) bool {
	return retryAfter == 0 || (!verdict.IsRead(c.req) && hasRoomToRestart(ctx, retryAfter) && retry.Sleep(ctx, retryAfter))
}

// hasRoomToRestart reports whether a pause and remote's own wait before a restart, which ignores ctx, fit the deadline.
func hasRoomToRestart(ctx context.Context, pause time.Duration) bool {
	const longestWait = 3300 * time.Millisecond
	return ctx.Err() == nil && verdict.TimeLeft(ctx) > pause+longestWait
}
