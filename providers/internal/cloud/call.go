package cloud

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/ctxchain/ctxchain/internal/netfault"
)

// ErrNoToken is for an operation to return if the SDK reports success, but its
// result has no token in it.
var ErrNoToken = errors.New("there is no token in the result")

// A Sender sends one request. It is Client.Send, or a function around that which
// adds time limits or marks an answer as Final.
type Sender func(*http.Request) Answer

// A Failed is the outcome of a Call that did not succeed.
type Failed struct {
	// Answer is how the operation's last request ended. It is zero if the operation
	// made none, or if TimedOut is set.
	Answer
	// Err is the SDK's error. Its text may quote secrets.
	Err error
	// TimedOut is set if the context ended while no request had failed. Err is then
	// the context's error.
	TimedOut bool
}

// Call runs one operation of an SDK, with its retries. The operation must make its
// requests with the HTTP client that it is given. They then end when ctx does, even
// if the SDK sends them without a context.
//
// Several SDKs reduce a failed request to text, which hides its cause and may quote
// a secret. So on failure Call returns the request's own answer too.
func Call[T any](ctx context.Context, send Sender, operation func(context.Context, *http.Client) (T, error)) (T, *Failed) {
	callCtx, stop := context.WithCancel(ctx)
	defer stop()
	t := &callTransport{ctx: callCtx, stop: stop, send: send}
	// A 307 would send the form, with its token, wherever it points.
	client := &http.Client{Transport: t, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

	value, err := func() (_ T, err error) {
		defer func() {
			// The AWS SDK panics on some malformed responses and cache files, such as a JSON null.
			if recover() != nil {
				err = errors.New("the SDK cannot handle what it has read")
			}
		}()
		return operation(callCtx, client)
	}()
	if err == nil {
		return value, nil
	}
	var zero T
	t.mu.Lock()
	defer t.mu.Unlock()
	if ctx.Err() != nil && (t.answer.OK() || !t.answer.Made()) {
		return zero, &Failed{Err: ctx.Err(), TimedOut: true}
	}
	return zero, &Failed{Answer: t.answer, Err: err}
}

// A callTransport carries the requests of one Call.
type callTransport struct {
	ctx  context.Context //nolint:containedctx // it does not outlive the Call
	stop context.CancelFunc
	send Sender

	mu     sync.Mutex // guards answer
	answer Answer
}

func (t *callTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := t.ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	defer context.AfterFunc(req.Context(), cancel)()

	answer := t.send(req.WithContext(ctx))
	t.record(answer, answer.Fault != nil && ctx.Err() != nil)
	switch {
	case answer.Final:
		t.stop()
		return nil, context.Canceled
	case answer.Fault != nil:
		return nil, faultError{answer.Fault}
	}
	return &http.Response{
		Status: http.StatusText(answer.Status), StatusCode: answer.Status, Header: answer.Header, Request: req,
		Body: io.NopCloser(bytes.NewReader(answer.Body)), ContentLength: int64(len(answer.Body)),
	}, nil
}

// record keeps the answer, unless it is that of a retry which the deadline
// interrupted. The failure that was being retried says more, and the error then
// does not depend on whether time ran out during a request or between two.
func (t *callTransport) record(answer Answer, interrupted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if isRetry := t.answer.Made() && !t.answer.OK(); !interrupted || !isRetry {
		t.answer = answer
	}
}

// A faultError is a Fault in the form that the SDKs' retry rules understand.
type faultError struct{ fault *netfault.Fault }

func (e faultError) Error() string { return e.fault.Text }

func (e faultError) Unwrap() error { return e.fault }

// Temporary is what Google's metadata client asks before it retries.
func (e faultError) Temporary() bool { return e.fault.Passing || e.fault.Kind == netfault.Unreachable }
