package resolve

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"
)

// commitTimeout is the least time that a registry gets to commit or mount a blob.
// It may have to read or copy gigabytes before it responds.
const commitTimeout = 30 * time.Minute

// A timeout is a context whose deadline can be suspended while a blob is sent or received.
type timeout struct {
	context.Context //nolint:containedctx // it is a context
	cancel          context.CancelCauseFunc
	limit           time.Duration
	timer           *time.Timer

	mu       sync.Mutex // guards the fields below
	deadline time.Time
	stopped  bool
}

func startTimeout(parent context.Context, limit time.Duration) *timeout {
	t := &timeout{limit: limit, deadline: time.Now().Add(limit)}
	t.Context, t.cancel = context.WithCancelCause(parent)
	t.timer = time.AfterFunc(limit, func() { t.cancel(context.DeadlineExceeded) })
	return t
}

func (t *timeout) Deadline() (time.Time, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.deadline, !t.stopped
}

func (t *timeout) Err() error {
	err := t.Context.Err()
	if err != nil && context.Cause(t.Context) == context.DeadlineExceeded { //nolint:errorlint // only our own timer's cause is meant
		return context.DeadlineExceeded
	}
	return err
}

// restart gives the call its whole time again, unless the timeout is stopped.
func (t *timeout) restart() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped {
		t.deadline = time.Now().Add(t.limit)
		t.timer.Reset(t.limit)
	}
}

func (t *timeout) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
	t.timer.Stop()
}

func (t *timeout) release() {
	t.stop()
	t.cancel(nil)
}

// suspendForBody suspends the timeout while req's body is being sent.
func (t *timeout) suspendForBody(req *http.Request) {
	req.Body = &sentBody{req.Body, t}
	if getBody := req.GetBody; getBody != nil {
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := getBody()
			return &sentBody{body, t}, err
		}
	}
}

// A sentBody suspends a timeout from its first Read until its end.
type sentBody struct {
	io.ReadCloser
	timeout *timeout
}

func (b *sentBody) Read(p []byte) (int, error) {
	b.timeout.timer.Stop()
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.timeout.restart()
	}
	return n, err
}

func (b *sentBody) Close() error {
	b.timeout.restart()
	return b.ReadCloser.Close()
}
