//go:build !disable_aws && !disable_gcp && !disable_azure && !disable_pullsecrets && !disable_dockerconfig

package providers_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/resolve"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // for what cleanups and pools let go of in the first
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// everyNamespace has a stale and a good secret in each, for any host.
type everyNamespace struct{}

func (everyNamespace) Secret(_ context.Context, namespace, name string) (cluster.Secret, error) {
	return cluster.Secret{Type: "kubernetes.io/dockerconfigjson", Data: map[string][]byte{".dockerconfigjson": []byte(rig.Auths("*.test", name+":"+namespace))}}, nil
}

func (everyNamespace) ServiceAccount(context.Context, string, string) (cluster.ServiceAccount, error) {
	return cluster.ServiceAccount{PullSecrets: []string{"stale", "good"}}, nil
}

// everyHost is a registry with token auth at any name, without the cost of sockets.
func everyHost(req *http.Request) (*http.Response, error) {
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(`{"token": "good"}`))}
	resp.Header.Set("Docker-Content-Digest", "sha256:"+strings.Repeat("a", 64))
	if user, _, _ := req.BasicAuth(); user != "good" && req.Header.Get("Authorization") != "Bearer good" {
		resp.StatusCode = http.StatusUnauthorized
		resp.Header.Set("WWW-Authenticate", `Bearer realm="https://`+req.URL.Host+`/token"`)
	}
	return resp, nil
}

func churn(t *testing.T) func(from, to int, host func(int) string) int64 {
	n := rig.Network(t)
	chain := rig.Chain(t, keychain.Options{}, providers.Default(providers.Options{Cluster: everyNamespace{}, Transport: n.Transport(), MetadataTransport: n.Transport()})...)
	resolver := resolve.New(chain, resolve.Options{Transport: netfault.RoundTripFunc(everyHost)})
	return func(from, to int, host func(int) string) int64 {
		for i := from; i < to; i++ {
			_, err := resolver.For(keychain.Workload{Namespace: fmt.Sprint("tenant-", i)}).Digest(t.Context(), host(i)+"/team/app:v1")
			rig.NoError(t, err)
		}
		defer runtime.KeepAlive(resolver)
		return liveHeap()
	}
}

func TestMemoryLevelsOff(t *testing.T) {
	lookUp, host := churn(t), func(i int) string { return fmt.Sprint("host", i, ".test") }
	early, late := lookUp(0, 20_000, host), lookUp(20_000, 100_000, host)
	t.Logf("the heap after 20,000 hosts and workloads: %d KiB; after 100,000: %d KiB", early>>10, late>>10)
	if late > early*11/10 {
		t.Error("it has grown by more than a tenth")
	}
}

func TestMemoryOfAWorkload(t *testing.T) {
	lookUp, host := churn(t), func(int) string { return "one.test" }
	before, after := lookUp(0, 1, host), lookUp(1, 5001, host)
	each := (after - before) / 5000
	t.Logf("a workload costs %d bytes, with its two small secrets and its bearer token", each)
	if each >= 4096 {
		t.Error("that is 4 KiB or more")
	}
}
