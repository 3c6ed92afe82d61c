package memo_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/internal/memo"
)

func TestGet(t *testing.T) {
	for name, tt := range map[string]struct {
		patience, leaderLeaves, firstTakes time.Duration
		firstFails                         bool
		want                               string // what each follower gets, and when
	}{
		"followers share a value":           {0, time.Hour, 5 * time.Second, false, "1 <nil> 5s"},
		"and a failure":                     {0, time.Hour, 5 * time.Second, true, "0 broken 5s"},
		"but not the leader's leaving":      {0, 2 * time.Second, time.Minute, false, "2 <nil> 3s"},
		"one of them replaces a stuck load": {3 * time.Second, time.Hour, time.Minute, false, "2 <nil> 4s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cache, began := memo.Cache[string, int32]{Patience: tt.patience}, time.Now()
				var loads atomic.Int32
				get := func(ctx context.Context) (int32, error) {
					return cache.Get(ctx, "key", "", func(int32) bool { return true }, func(int32) (int32, error) {
						n := loads.Add(1)
						select {
						case <-time.After(map[bool]time.Duration{true: tt.firstTakes, false: time.Second}[n == 1]):
						case <-ctx.Done():
							return 0, ctx.Err()
						}
						if n == 1 && tt.firstFails {
							return 0, errors.New("broken")
						}
						return n, nil
					})
				}
				leader, cancel := context.WithTimeout(t.Context(), tt.leaderLeaves)
				defer cancel()
				var callers sync.WaitGroup
				callers.Go(func() { _, _ = get(leader) })
				synctest.Wait()
				for range 10 {
					callers.Go(func() {
						n, err := get(t.Context())
						if got := fmt.Sprint(n, err, time.Since(began)); got != tt.want {
							t.Errorf("got %s, want %s", got, tt.want)
						}
					})
				}
				callers.Wait()
				if _, err := get(t.Context()); err != nil {
					t.Errorf("a failure was kept: %v", err)
				}
			})
		})
	}
}
