package resolve

import (
	"crypto/sha256"
	"net/http"
	"net/url"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/regname"
)

// An upload is a blob upload that is open. Its later requests use the source that
// opened it, whatever their URLs look like. See
// https://github.com/opencontainers/distribution-spec/blob/main/spec.md#pushing-blobs.
type upload struct {
	op     operation
	source string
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

// trackUpload follows an upload from one Location to the next.
func (c *call) trackUpload(source string, resp *http.Response) {
	if resp.StatusCode >= http.StatusMultipleChoices {
		return
	}
	last := c.uploadKey(c.req.URL)
	next, err := resp.Location()
	switch finished := c.req.Method == http.MethodDelete || (resp.StatusCode == http.StatusCreated && c.req.Method != http.MethodPatch); {
	case finished:
		c.uploads.Delete(last)
	case err == nil && regname.Host(next.Host) == regname.Host(c.op.host()): // no credential goes to another host
		op := c.op
		op.from = ""
		key := c.uploadKey(next)
		if c.uploads.Put(key, upload{op, source}, bounded.Charge{Owner: c.tenant, Bytes: len(op.repo)}); key != last {
			c.uploads.Delete(last)
		}
	}
}
