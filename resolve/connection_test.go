package resolve_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// A distrustful resolver trusts none of the fakes' certificates, and counts its sockets.
type distrustful struct {
	*resolve.Resolver
	dialled, open atomic.Int64
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func (w *world) distrustful(chain *keychain.Chain) *distrustful {
	d := new(distrustful)
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := w.Transport().DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		d.dialled.Add(1)
		d.open.Add(1)
		return countedConn{conn, sync.OnceFunc(func() { d.open.Add(-1) })}, nil
	}
	d.Resolver = resolve.New(chain, resolve.Options{Transport: &http.Transport{DialContext: dial}})
	return d
}

func over(r *resolve.Resolver, c resolve.Connection) *resolve.Resolver {
	return r.With(resolve.View{Connection: &c})
}

func TestConnectionUnderIsolation(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	w.registry.RequireClientCertificate()
	chain := rig.Chain(t, keychain.Options{IsolateWorkloads: true}, pullsecrets.New(pullsecrets.Options{Cluster: w.cluster}))
	view := w.distrustful(chain).For(w.with("alice:" + password))
	certificate, key := w.ClientCertificate("object")
	for name, ca := range rig.AsSaved(string(w.CA())) {
		t.Run(name, func(t *testing.T) {
			rig.Resolves(t, over(view, resolve.Connection{CA: ca, Certificate: certificate, Key: key}), image, w.digest)
		})
	}
	rig.Resolves(t, over(view, resolve.Connection{CA: w.CA(), Certificate: append(key, certificate...)}), image, w.digest)
	rig.Equal(t, "the certificate", w.registry.Requests()[0].ClientCertificate, "object")

	before := w.registry.Count()
	for _, lacking := range []*resolve.Resolver{view, over(view, resolve.Connection{CA: w.CA()})} {
		if _, err := lacking.Digest(t.Context(), image); err == nil || w.registry.Count() > before {
			t.Errorf("a lookup used another's connection; its error is %v", err)
		}
	}
}

func TestWorkloadsConnectionIsLentNothing(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	w.cluster.SetSecret("system/own", rig.Auths(host, "alice:"+password))
	_, root := rig.Start(t, w.Network, keychain.Options{}, pullsecrets.NewOperator(pullsecrets.Options{Cluster: w.cluster}, "system", "own"))
	certificate, key := w.ClientCertificate("process")
	config, err := hosts.New(hosts.Registry{Name: host, CertFile: w.WriteFile("client.pem", append(certificate, key...))})
	rig.NoError(t, err)
	root, own := root.With(resolve.View{Hosts: config}), resolve.Connection{CA: w.CA()}

	rig.Resolves(t, root.For(w.with()), image, w.digest)
	rig.Resolves(t, over(root, own), image, w.digest)
	before := w.registry.Count()
	rig.Fails(t, over(root.For(w.with()), own), image, keychain.Unauthorized)
	rig.Fails(t, over(root, own).For(w.with()), image, keychain.Unauthorized)
	for _, r := range w.registry.Requests()[before:] {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		if r.ClientCertificate != "" || strings.HasPrefix(token, "Basic") || w.registry.Principal(token) == "alice" {
			t.Errorf("%s %s had the process's identity", r.Method, r.Path)
		}
	}
}

func TestWorkloadsShareNoTokenOverAConnection(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	w.registry.Allow(keychaintest.Everyone, "team/app", keychaintest.CanPull)
	for range 2 {
		for _, namespace := range []string{"a", "b"} {
			rig.Resolves(t, over(w.root.For(keychain.Workload{Namespace: namespace}), resolve.Connection{CA: w.CA()}), image, w.digest)
		}
	}
	rig.Equal(t, "token requests", len(seenAt(w.registry.Server, "/token")), 2)
}

func TestConnectionsProxy(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	proxy := w.Proxy()
	address, err := url.Parse(proxy.URL())
	rig.NoError(t, err)
	address.User = url.UserPassword("user", password)
	for text, cause := range map[string]string{address.String(): "loopback", "http://10.0.0.1:3128": "private", "socks5://169.254.169.254:80": "link-local"} {
		guarded, err := url.Parse(text)
		rig.NoError(t, err)
		rig.Fails(t, over(w.alice(), resolve.Connection{Proxy: guarded}), image, keychain.Blocked, "proxy", cause)
	}
	rig.Equal(t, "requests at the proxy", proxy.Count(), 0)

	view := over(w.alice(), resolve.Connection{Proxy: address}).With(resolve.View{PlainHTTP: []string{address.Host}})
	rig.Resolves(t, view, image, w.digest)
	rig.Equal(t, "the first request at the proxy", proxy.Requests()[0].Method, http.MethodConnect)

	w.Registry("mirror.example", keychaintest.RegistryOptions{}).Allow(keychaintest.Everyone, "team/app", keychaintest.CanPull)
	config, err := hosts.New(hosts.Registry{Name: host, Mirrors: []hosts.Mirror{{URL: "mirror.example"}}})
	rig.NoError(t, err)
	rig.Resolves(t, view.With(resolve.View{Hosts: config}), image, w.digest)
	for _, r := range proxy.Requests() {
		rig.Equal(t, "the host of a tunnel", r.Host, host+":443")
	}
}

func TestProxyIsJudgedByItsAddress(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	proxy := w.Serve(http.NotFoundHandler(), "http://proxy.example:3128")
	r := resolve.New(w.chain, resolve.Options{Transport: placing(w.Network, map[string]string{"proxy.example": "127.0.0.1"})})
	rig.Fails(t, over(r.For(w.with()), resolve.Connection{Proxy: &url.URL{Scheme: "http", Host: "proxy.example:3128"}}), image, keychain.Blocked, "proxy", "loopback")
	rig.Equal(t, "requests at the proxy", proxy.Count(), 0)
}

func TestInvalidConnection(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	certificate, _ := w.ClientCertificate("one")
	_, key := w.ClientCertificate("another")
	for cause, c := range map[string]resolve.Connection{
		"no PEM certificate": {CA: []byte(password)},
		"matching":           {Certificate: certificate, Key: key},
		"client certificate": {Key: key},
		"1 MiB":              {CA: make([]byte, 1<<20+1)},
		"scheme":             {Proxy: &url.URL{Scheme: "ftp", Host: "proxy.example", User: url.UserPassword("user", password)}},
	} {
		rig.Fails(t, over(w.alice(), c), image, keychain.InvalidConfig, cause)
	}
}

func TestConnectionShowsNothing(t *testing.T) {
	c := resolve.Connection{Key: []byte(password), Proxy: &url.URL{User: url.UserPassword("user", password)}}
	asJSON, err := json.Marshal(c)
	rig.NoError(t, err)
	rig.Equal(t, "the text", fmt.Sprintf("%v %#v %s %s", c, &c, c, asJSON), "[connection] [connection] [connection] {}")
}

func TestEqualSettingsShareSockets(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	certificate, key := w.ClientCertificate("object")
	file := w.WriteFile("client.pem", append(certificate, key...))
	for name, view := range map[string]func() resolve.View{
		"Connection": func() resolve.View {
			return resolve.View{Connection: &resolve.Connection{CA: w.CA(), Certificate: certificate, Key: key}}
		},
		"hosts.Config": func() resolve.View {
			config, err := hosts.New(hosts.Registry{Name: host, CA: w.CA(), CertFile: file})
			rig.NoError(t, err)
			return resolve.View{Hosts: config}
		},
	} {
		r, workload := w.distrustful(w.chain), w.with("alice:"+password)
		for range 200 {
			rig.Resolves(t, r.For(workload).With(view()), image, w.digest)
		}
		t.Logf("200 times an equal %s opened %d sockets", name, r.dialled.Load())
		atMost(t, "sockets for an equal "+name, int(r.dialled.Load()), 5)
	}
}

func TestMemoryOfDifferentConnections(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	registry := w.Registry("plain.example:5000", keychaintest.RegistryOptions{PlainHTTP: true})
	registry.Allow(keychaintest.Everyone, "app", keychaintest.CanPull)
	digest, r := registry.Push("app:v1"), w.distrustful(w.chain)
	view := r.For(w.with()).With(resolve.View{PlainHTTP: []string{"plain.example:5000"}})
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc >> 20)
	}
	before := heap()
	for i := range 10_000 {
		rig.Resolves(t, over(view, resolve.Connection{CA: fmt.Appendf(w.CA(), "# %d\n", i)}), "plain.example:5000/app:v1", digest)
	}
	grown := heap() - before
	t.Logf("10,000 Connections leave %d sockets and %d MiB", r.open.Load(), grown)
	atMost(t, "open sockets", int(r.open.Load()), 300)
	atMost(t, "MiB", grown, 64)
	runtime.KeepAlive(view)
}
