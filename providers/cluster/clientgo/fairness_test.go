package clientgo_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
)

func TestNoNamespaceUsesUpTheClientsRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notFound := netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusNotFound, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("")), Request: req}, nil
		})
		clientset, err := kubernetes.NewForConfig(&rest.Config{Host: "http://api.test", Transport: notFound, QPS: 20, Burst: 30})
		rig.NoError(t, err)
		chain := rig.Chain(t, keychain.Options{FailFast: true}, pullsecrets.New(pullsecrets.Options{Cluster: clientgo.New(clientset)}))
		resolve := func(ctx context.Context, namespace, secret string) error {
			w := keychain.Workload{Namespace: namespace, PullSecrets: []string{secret}}
			_, err := chain.For(w).ResolveContext(ctx, rig.Repo("r.test/app"))
			return err
		}
		var flood sync.WaitGroup
		for i := range 200 {
			flood.Go(func() { _ = resolve(t.Context(), "a", fmt.Sprint("made-up-", i)) })
		}
		synctest.Wait()
		rig.NoError(t, resolve(rig.Within(t, 2*time.Second), "b", "regcred"))
		flood.Wait()
	})
}
