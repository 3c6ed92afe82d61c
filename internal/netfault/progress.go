package netfault

import (
	"context"
	"net/http/httptrace"
	"sync/atomic"
)

// Progress is how far a request has come. An error alone cannot tell: a transport returns
// ctx's error from any stage. The transport's goroutines write it, so its flags are atomic.
type Progress struct {
	// Proxy is the host and port of the request's proxy, and Target those of its URL. They are empty unless a proxy is known.
	Proxy, Target string

	resolving, dialing, connecting atomic.Bool
}

// Dialing reports whether the request is still waiting for a connection.
func (p *Progress) Dialing() bool { return p.dialing.Load() }

// Watch returns a context that records the progress of a request made with it.
func Watch(ctx context.Context) (context.Context, *Progress) {
	p := new(Progress)
	return httptrace.WithClientTrace(ctx, p.Hooks()), p
}

// Hooks returns the hooks that record a request's progress in p.
func (p *Progress) Hooks() *httptrace.ClientTrace {
	return &httptrace.ClientTrace{
		GetConn:           p.GetConn,
		DNSStart:          func(httptrace.DNSStartInfo) { p.resolving.Store(true) },
		DNSDone:           func(info httptrace.DNSDoneInfo) { p.resolving.Store(info.Err != nil) },
		TLSHandshakeStart: func() { p.dialing.Store(false) },
		GotConn:           p.GotConn,
	}
}

// GetConn is the hook of that name.
func (p *Progress) GetConn(string) {
	p.dialing.Store(true)
	p.connecting.Store(true)
}

// GotConn is the hook of that name.
func (p *Progress) GotConn(httptrace.GotConnInfo) {
	p.dialing.Store(false)
	p.resolving.Store(false)
	p.connecting.Store(false)
}
