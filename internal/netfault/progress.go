package netfault

import (
	"context"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
)

// Progress is how far a request has come. The transport's goroutines write it, so its flags are atomic.
type Progress struct {
	resolving, dialing, connecting atomic.Bool
	pooled                         atomic.Bool // the request went out on a connection that was idle, with no dial

	hooks context.Context //nolint:containedctx // it holds only values: the hooks that write the flags
}

// Dialing reports whether the request is still waiting for a connection.
func (p *Progress) Dialing() bool { return p.dialing.Load() }

// unused holds Progress values with their hooks, which cost a tenth of a warm lookup to make.
var unused = sync.Pool{New: func() any {
	p := new(Progress)
	p.hooks = httptrace.WithClientTrace(context.Background(), p.trace())
	return p
}}

// Watch returns a context that records the progress of a request made with it.
// An error alone cannot tell: a transport returns ctx's error from any stage.
func Watch(ctx context.Context) (context.Context, *Progress) {
	if httptrace.ContextClientTrace(ctx) != nil { // the caller's hooks must run too
		p := new(Progress)
		return httptrace.WithClientTrace(ctx, p.trace()), p
	}
	p := unused.Get().(*Progress)
	return &watched{ctx, p}, p
}

// Release lets Watch use p again. Call it only once the request has its response.
func (p *Progress) Release() {
	if p.hooks != nil && p.pooled.Swap(false) { // otherwise a dial may still call the hooks
		unused.Put(p)
	}
}

func (p *Progress) trace() *httptrace.ClientTrace {
	return &httptrace.ClientTrace{
		GetConn:           func(string) { p.dialing.Store(true); p.connecting.Store(true) },
		DNSStart:          func(httptrace.DNSStartInfo) { p.resolving.Store(true) },
		DNSDone:           func(info httptrace.DNSDoneInfo) { p.resolving.Store(info.Err != nil) },
		TLSHandshakeStart: func() { p.dialing.Store(false) },
		GotConn: func(info httptrace.GotConnInfo) {
			p.dialing.Store(false)
			p.resolving.Store(false)
			p.connecting.Store(false)
			p.pooled.Store(info.WasIdle)
		},
	}
}

// A watched is a context with the hooks of a Progress.
type watched struct {
	context.Context //nolint:containedctx // it is a context
	progress        *Progress
}

func (w *watched) Value(key any) any {
	if hook := w.progress.hooks.Value(key); hook != nil {
		return hook
	}
	return w.Context.Value(key)
}
