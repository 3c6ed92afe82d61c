package resolve

import (
	"crypto/sha256"
	"net/http"
	"net/url"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// An upload is a blob upload that is open. Its later requests use the source that
// opened it, whatever their URLs look like. See
// https://github.com/opencontainers/distribution-spec/blob/main/spec.md#pushing-blobs.
type upload struct {
	op     operation
	source string
	// storage is set, in place of the others, if it goes on at another host, which gets no credential.
	storage guard.Referral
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
		c.uploads.Delete(last)
		return nil
	}
	if err != nil {
		return nil //nolint:nilerr // the upload goes on at the same URL, or the client will say that it cannot
	}

	open := upload{op: c.op, source: source}
	open.op.from = ""
	if !c.registry || regname.Host(next.Host) != regname.Host(c.op.host()) {
		referral, blocked := h.guards.Redirect(resp.Request, next, true)
		if blocked != nil {
			verdict.Discard(resp)
			return verdict.New(verdict.Fail, blocked)
		}
		open = upload{storage: referral}
	}
	key := c.uploadKey(next)
	c.uploads.Put(key, open, bounded.Charge{Owner: c.tenant, Bytes: len(c.op.repo) + len(next.Host)})
	if key != last {
		c.uploads.Delete(last)
	}
	return nil
}
