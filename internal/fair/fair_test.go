package fair_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/internal/fair"
)

func TestOneNamespaceGetsASixteenthOfACore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fair.New(fair.Unlimited, 1)
		took := func(ctx context.Context, namespace string) (time.Duration, error) {
			began := time.Now()
			err := p.Pace(ctx, namespace, fair.Ordinary+1, func() { time.Sleep(100 * time.Millisecond) })
			return time.Since(began), err
		}
		began := time.Now()
		var flood sync.WaitGroup
		for range 100 {
			flood.Go(func() { _, _ = took(t.Context(), "greedy") })
		}
		time.Sleep(5 * time.Second)
		for _, namespace := range []string{"quiet", "", "", "", ""} {
			if d, err := took(t.Context(), namespace); d != 100*time.Millisecond || err != nil {
				t.Errorf("the work of %q took %v, with the error %v", namespace, d, err)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if d, err := took(ctx, "greedy"); d != time.Second || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a caller with one second returned after %v, with the error %v", d, err)
		}
		flood.Wait()
		if d := time.Since(began); d < 155*time.Second || d > 160*time.Second {
			t.Errorf("ten seconds of work took %v", d)
		}
	})
}
