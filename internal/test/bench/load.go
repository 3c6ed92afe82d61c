package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	containerdlog "github.com/containerd/log"
	"golang.org/x/time/rate"
	"oras.land/oras-go/v2/registry/remote/retry"
)

// The loads.
const (
	outage          = "outage"
	connectionLimit = "connections"
	rateLimit       = "rate"
)

const (
	images         = 500
	answerTime     = 50 * time.Millisecond
	maxConnections = 20
)

// A loadedRegistry is bearerRegistry on loopback, by HTTP/1.1, with an outage or a limit. Each answer takes answerTime.
type loadedRegistry struct {
	net.Listener
	load     string
	down     atomic.Bool
	bucket   *rate.Limiter
	open     atomic.Int64 // connections
	requests atomic.Int64 // with the connections that it has turned away
}

// Accept closes each connection that is past the limit.
func (r *loadedRegistry) Accept() (net.Conn, error) {
	for {
		conn, err := r.Listener.Accept()
		if err != nil || r.load != connectionLimit || r.open.Load() < maxConnections {
			return conn, err
		}
		r.requests.Add(1)
		time.AfterFunc(answerTime, func() { _ = conn.Close() })
	}
}

func (r *loadedRegistry) countConnection(_ net.Conn, state http.ConnState) {
	r.open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
}

func (r *loadedRegistry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.requests.Add(1)
	limited := r.load == rateLimit && !r.bucket.Allow()
	time.Sleep(answerTime)
	switch {
	case r.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case limited:
		w.WriteHeader(http.StatusTooManyRequests)
	default:
		bearerRegistry(w, req)
	}
}

// underLoad returns the failures, the requests and the time of a load. Each lookup has 30 s.
func underLoad(who, load string) string {
	check(containerdlog.SetLevel("fatal"))
	registry := &loadedRegistry{load: load, bucket: rate.NewLimiter(100, 10)}
	server := httptest.NewUnstartedServer(registry)
	registry.Listener, server.Listener = server.Listener, registry
	server.Config.ConnState, server.Config.ErrorLog = registry.countConnection, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	standard := transportTo(server, new(atomic.Int64))
	standard.MaxIdleConnsPerHost = 16
	var transport http.RoundTripper = standard
	if who == oras { // as in its default client
		transport = retry.NewTransport(transport)
	}
	c := contenderOn(transport, who, 10)

	lookUp := func(count int, interval time.Duration) (failures int64) {
		var failed atomic.Int64
		var lookups sync.WaitGroup
		began := time.Now()
		for i := range count {
			time.Sleep(time.Until(began.Add(time.Duration(i) * interval)))
			lookups.Go(func() {
				ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
				defer cancel()
				if got, _ := c.digest(ctx, fmt.Sprintf("%s-%d:v1", privateRepo, i%images)); got != fixedDigest {
					failed.Add(1)
				}
			})
		}
		lookups.Wait()
		return failed.Load()
	}
	count, interval := images, time.Duration(0)
	if load == outage {
		count, interval = 3000, 10*time.Millisecond
		lookUp(images, interval) // so that each has its token
		registry.requests.Store(0)
		registry.down.Store(true)
		time.AfterFunc(30*time.Second, func() { registry.down.Store(false) })
	}
	began := time.Now()
	failures := lookUp(count, interval)
	return fmt.Sprintf("%d fail, %d requests, %.1f s", failures, registry.requests.Load(), time.Since(began).Seconds())
}
