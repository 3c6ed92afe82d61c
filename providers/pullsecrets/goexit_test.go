package pullsecrets_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
)

// A fake cluster that calls t.Fatal ends its goroutine by runtime.Goexit.
func TestGoexitInTheReaderIsTheProvidersFailure(t *testing.T) {
	for _, fatal := range []string{"secret a/s", "serviceaccount a/default"} {
		t.Run(fatal, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := &rig.Cluster{Before: func(_ context.Context, request string) error {
					if request == fatal {
						runtime.Goexit()
					}
					return nil
				}}
				c.SetSecret("a/s", rig.Auths("r.test", "good:p"))
				view, began := newChain(t, c).For(using("s")), time.Now()
				rig.Error(t, wantUsers(t, view), keychain.ProviderUnavailable, "Goexit")
				rig.Equal(t, "time on the fake clock", time.Since(began), 0)

				time.Sleep(time.Minute)
				c.Before = nil
				_ = wantUsers(t, view, "good")
			})
		})
	}
}
