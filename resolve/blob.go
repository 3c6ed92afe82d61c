package resolve

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A blobBody is a blob that a call is receiving. If it is cut off, its error names the cause and the host.
type blobBody struct {
	io.ReadCloser
	call *call
}

func (b *blobBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == nil || err == io.EOF {
		return n, err
	}
	failure := b.failure(err)
	if b.call.servedBy.Mirror && b.call.req.Context().Err() == nil {
		b.call.markHung(hungKey{b.call.servedBy.Host, b.call.op.host(), true}, errCutOff, longHang)
		b.call.chain.Link(seam.Key{}).Observe(keychain.Event{Kind: keychain.EventMirror, Mirror: true, Host: b.call.servedBy.Host, Reason: failure.Reason})
	}
	if resumes(b.call.req) && errors.Is(err, io.ErrUnexpectedEOF) {
		return n, err
	}
	return n, failure
}

var errCutOff = verdict.Malformed("the registry has cut a blob off").Err

// resumes recognises containerd's fetcher, by the encodings that it asks for. It goes on from
// where a blob was cut off, but only if the error is io.ErrUnexpectedEOF itself.
func resumes(req *http.Request) bool {
	return strings.HasPrefix(req.Header.Get("Accept-Encoding"), "zstd;q=1.0, gzip;q=0.8")
}

func (b *blobBody) failure(err error) *keychain.Error {
	fault := new(netfault.Progress).Classify(err)
	e := &keychain.Error{Reason: keychain.RegistryUnavailable, Target: b.call.op.target().String(), Host: b.call.servedBy.Host, Err: err}
	cause := fault.Kind.String()
	if errors.Is(b.call.req.Context().Err(), context.Canceled) {
		e.Reason, cause = keychain.Canceled, "the read was cancelled"
	}
	e.Message, e.Tenant.Message = "the blob from "+b.call.servedBy.Host+" was cut off: "+cause, "the blob was cut off: "+cause
	return e
}
