package guard

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/keychain"
)

// A Dial learns the address that one request is sent to. If the request follows a referral,
// it stops that before a byte of it is written to an address that the referral may not lead to.
//
// It works through net/http's trace hooks, so it holds for a caller's own transport, and for
// a connection that was opened for another request. Those run in the transport's
// goroutines, so the fields that change are atomic.
type Dial struct {
	netfault.Progress
	url      *url.URL
	referral Referral
	cancel   context.CancelFunc // nil unless there is an address to judge
	// proxiedIfHTTP2 stands in for noticeProxy, since HTTP/2 names the server in GetConn even through a proxy.
	proxiedIfHTTP2 bool

	proxied    atomic.Bool // the connection is to a proxy, and the name is the proxy's to judge
	handedOver atomic.Bool // the connection was busy with another request when this one wanted it
	reached    atomic.Pointer[netip.Addr]
	refusal    atomic.Pointer[keychain.Error]
}

type dialKey struct{}

// Watch gives req, which the caller owns, a context by which the guards learn where it goes.
// base is the transport that will carry it. Pass that one's outcome to [Dial.End].
func Watch(req *http.Request, base http.RoundTripper) *Dial {
	d := &Dial{url: req.URL, referral: ReferralOf(req)}
	hooks := d.Hooks()
	hooks.GotConn = d.gotConn
	if standard, known := base.(*http.Transport); known {
		d.proxied.Store(d.usesProxy(standard.Proxy, req))
	} else {
		hooks.GetConn, d.proxiedIfHTTP2 = d.noticeProxy, d.usesProxy(http.ProxyFromEnvironment, req)
	}
	ctx := httptrace.WithClientTrace(context.WithValue(req.Context(), dialKey{}, d), hooks)
	if d.referral != (Referral{}) && !isAddress(req.URL.Host) { // the spelling of an address has said all
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{DNSDone: d.resolved})
		ctx, d.cancel = context.WithCancel(netfault.WithDialCheck(ctx, d.mayConnect))
	}
	*req = *req.WithContext(ctx)
	return d
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(dialled(host))
	return err == nil
}

// usesProxy also notes the proxy, for the text of a failure.
func (d *Dial) usesProxy(proxy func(*http.Request) (*url.URL, error), req *http.Request) bool {
	if proxy == nil {
		return false
	}
	u, _ := proxy(req) // the transport reports any error
	if u != nil {
		d.Proxy, d.Target = u.Host, req.URL.Host
	}
	return u != nil
}

// noticeProxy is for a transport whose settings cannot be read. It has a proxy if it connects to another host.
func (d *Dial) noticeProxy(address string) {
	d.GetConn(address)
	port := cmp.Or(d.url.Port(), map[string]string{"http": "80", "https": "443"}[d.url.Scheme])
	if isASCII(d.url.Host) && !strings.EqualFold(address, net.JoinHostPort(d.url.Hostname(), port)) {
		d.proxied.Store(true)
	}
}

// check returns why the request must not go to addr, or nil.
func (d *Dial) check(addr netip.Addr, verified bool) *keychain.Error {
	if d.cancel == nil || d.proxied.Load() || !addr.IsValid() {
		return nil
	}
	return d.referral.check(place{dialled(d.url.Host), classOfAddress(addr)}, verified)
}

// mayConnect keeps our own transport from connecting at all. That goes on to the name's other addresses.
func (d *Dial) mayConnect(address string) error {
	parsed, _ := netip.ParseAddrPort(address)
	if refusal := d.check(parsed.Addr(), d.url.Scheme == "https"); refusal != nil {
		return refusal
	}
	return nil
}

// resolved ends a request whose name has no address that it may go to, whether or not anybody listens there.
func (d *Dial) resolved(info httptrace.DNSDoneInfo) {
	var refusal *keychain.Error
	allowed := slices.ContainsFunc(info.Addrs, func(ip net.IPAddr) bool {
		addr, _ := netip.AddrFromSlice(ip.IP)
		refusal = d.check(addr, d.url.Scheme == "https")
		return refusal == nil
	})
	if !allowed && refusal != nil {
		d.refuse(refusal)
	}
}

func (d *Dial) gotConn(info httptrace.GotConnInfo) {
	d.GotConn(info)
	d.handedOver.Store(info.Reused && !info.WasIdle)
	var state tls.ConnectionState
	if secure, ok := info.Conn.(interface{ ConnectionState() tls.ConnectionState }); ok && (d.cancel != nil || d.proxiedIfHTTP2) {
		state = secure.ConnectionState()
	}
	if d.proxiedIfHTTP2 && state.NegotiatedProtocol == "h2" {
		d.proxied.Store(true)
	}
	remote, _ := info.Conn.RemoteAddr().(*net.TCPAddr) // a caller's own kind of connection may have none
	addr := remote.AddrPort().Addr()
	if !d.proxied.Load() {
		d.reached.Store(&addr)
	}
	refusal := d.check(addr, len(state.VerifiedChains) > 0)
	if refusal == nil {
		return
	}
	d.refuse(refusal)
	// HTTP/1.1 writes a request before it looks at its context. HTTP/2 looks first, and its connection may serve others.
	if state.NegotiatedProtocol != "h2" {
		_ = info.Conn.Close()
	}
}

func (d *Dial) refuse(refusal *keychain.Error) {
	d.refusal.Store(refusal)
	d.cancel()
}

// End takes the outcome of the request, and returns why the request was stopped, or nil.
func (d *Dial) End(resp *http.Response, err error) *keychain.Error {
	refusal := d.refusal.Load()
	if byDialer, ok := errs.AsType[*keychain.Error](err); ok && byDialer.Reason == keychain.Blocked && (d.cancel != nil || d.Proxy != "") {
		refusal = byDialer
	}
	switch {
	case d.cancel == nil:
	case err != nil:
		d.cancel()
	case refusal != nil:
		_ = resp.Body.Close()
	default:
		resp.Body = netfault.OnClose(resp.Body, d.cancel)
	}
	return refusal
}

// FoundNoIdleConnection reports whether the request of a response by HTTP/1.1 has waited for another's
// connection. net/http has then dialled for it too, and tells nobody if that was refused.
func FoundNoIdleConnection(resp *http.Response) bool {
	d, ok := resp.Request.Context().Value(dialKey{}).(*Dial)
	return ok && resp.ProtoMajor == 1 && d.handedOver.Load()
}

// placeOf returns where a request that has a response was sent.
func placeOf(req *http.Request) place {
	at := place{dialled(req.URL.Host), classOf(req.URL.Host)}
	if d, ok := req.Context().Value(dialKey{}).(*Dial); ok && at.class == public {
		if reached := d.reached.Load(); reached != nil && reached.IsValid() {
			at.class = classOfAddress(*reached)
		}
	}
	return at
}
