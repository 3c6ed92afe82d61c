package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"time"
)

// overhead compares the time of a warm lookup with that of a bare net/http HEAD
// that has the same URL, headers and context, and uses the same TLS connection.
// Without a deadline in that context, only ctxchain pays for one: it adds its own.
//
// The two take short turns, so that a change in the machine's speed affects both.
// The server is in this process, since the proxy to the fakes would add its own time.
func overhead(who string, withDeadline bool) string {
	const (
		turns = 101
		image = privateRepo + ":v1"
		url   = "https://" + privateHost + "/v2/team/app/manifests/v1"
	)
	registry := startLocalRegistry()
	defer registry.server.Close()
	ctx := context.Background()
	if withDeadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Hour)
		defer cancel()
	}
	c := contenderOn(registry.transport, who, 10)
	lookup := func() { c.mustResolve(ctx, image, fixedDigest) }
	lookup()

	client, header := &http.Client{Transport: registry.transport}, *registry.firstHeader.Load()
	bare := func() {
		req := must(http.NewRequestWithContext(ctx, http.MethodHead, url, nil))
		req.Header = header
		resp, err := client.Do(req)
		check(err)
		check(resp.Body.Close())
		if resp.Header.Get("Docker-Content-Digest") != fixedDigest {
			log.Panicf("the bare HEAD gets %s", resp.Status)
		}
	}
	bare()

	connections := registry.connections.Load()
	var lookups, bares, ratios []float64
	for turn := range turns {
		var l, b float64
		if turn%2 == 0 {
			l, b = microsecondsPerCall(lookup), microsecondsPerCall(bare)
		} else {
			b, l = microsecondsPerCall(bare), microsecondsPerCall(lookup)
		}
		lookups, bares, ratios = append(lookups, l), append(bares, b), append(ratios, l/b)
	}
	if registry.connections.Load() != connections {
		log.Panicf("%s does not keep its connection", who)
	}
	return fmt.Sprintf("%.2f times (%.0f µs, %.0f µs)", median(ratios), median(lookups), median(bares))
}

// microsecondsPerCall times one turn.
func microsecondsPerCall(f func()) float64 {
	const calls = 200
	began := time.Now()
	for range calls {
		f()
	}
	return time.Since(began).Seconds() * 1e6 / calls
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// A localRegistry serves bearerRegistry on loopback.
type localRegistry struct {
	server      *httptest.Server
	transport   *http.Transport // It has one connection, which leads to the server whatever the host.
	connections atomic.Int64
	firstHeader atomic.Pointer[http.Header] // This is from the first HEAD that had the token.
}

func startLocalRegistry() *localRegistry {
	r := &localRegistry{}
	r.server = httptest.NewTLSServer(r)
	r.transport = transportTo(r.server, &r.connections)
	r.transport.MaxConnsPerHost = 1
	return r
}

// transportTo returns a transport that leads to the server whatever the host, and counts its dials.
func transportTo(server *httptest.Server, dials *atomic.Int64) *http.Transport {
	t := server.Client().Transport.(*http.Transport)
	t.TLSClientConfig.ServerName = server.Certificate().DNSNames[0]
	t.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	return t
}

func (r *localRegistry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if r.firstHeader.Load() == nil && req.Method == http.MethodHead && req.Header.Get("Authorization") != "" {
		r.firstHeader.Store(new(req.Header.Clone()))
	}
	bearerRegistry(w, req)
}
