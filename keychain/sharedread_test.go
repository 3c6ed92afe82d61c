package keychain_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/keychain"
)

// A counter is an upstream that numbers its reads. Each takes a second, and holds for a minute.
type counter struct {
	keychain.SharedRead[int]
	reads atomic.Int64
	key   string // that its readings are kept under
	err   error
}

func (c *counter) get(ctx context.Context, req keychain.Request, keys ...string) (int, error) {
	reading, err := c.Get(ctx, req, func(int) (keychain.Reading[int], error) {
		n := int(c.reads.Add(1))
		select {
		case <-time.After(time.Second):
			return keychain.Reading[int]{Value: n, Until: time.Now().Add(time.Minute), Key: c.key}, c.err
		case <-ctx.Done():
			return keychain.Reading[int]{}, ctx.Err()
		}
	}, keys...)
	return reading.Value, err
}

func (c *counter) want(t *testing.T, want int, req keychain.Request, keys ...string) {
	t.Helper()
	got, err := c.get(t.Context(), req, keys...)
	noError(t, err)
	equal(t, "the reading", got, want)
}

func TestSharedRead(t *testing.T) {
	var own keychain.Request
	run(t, "a burst shares one read, which holds until its time", func(t *testing.T) {
		var c counter
		var burst sync.WaitGroup
		for range 100 {
			burst.Go(func() { c.want(t, 1, own) })
		}
		burst.Wait()
		time.Sleep(time.Minute - time.Second)
		c.want(t, 1, own)
		time.Sleep(time.Second)
		c.want(t, 2, own)
		c.want(t, 3, keychain.Request{Refused: true})
		c.want(t, 3, own)
		c.want(t, 4, own, "another key")
	})
	run(t, "workloads share nothing unless it says so", func(t *testing.T) {
		var apart, across counter
		across.AcrossWorkloads = true
		for i, w := range []keychain.Workload{{}, teamA, teamB} {
			apart.want(t, i+1, keychain.Request{Workload: w})
			across.want(t, 1, keychain.Request{Workload: w})
		}
	})
	run(t, "a failure is shared for a second, and the next read still gets the last value", func(t *testing.T) {
		var c counter
		c.want(t, 1, own)
		time.Sleep(time.Minute)
		c.err = errors.New("down")
		for range 2 {
			_, err := c.get(t.Context(), own)
			equal(t, "it fails", errors.Is(err, c.err), true)
		}
		equal(t, "reads", c.reads.Load(), 2)
		time.Sleep(time.Second)
		got, err := c.Get(t.Context(), own, func(previous int) (keychain.Reading[int], error) { return keychain.Reading[int]{Value: previous}, nil })
		noError(t, err)
		equal(t, "the previous value", got.Value, 1)
	})
	run(t, "a waiting caller leaves at its own deadline", func(t *testing.T) {
		var c counter
		go c.want(t, 1, own)
		synctest.Wait()
		takes(t, time.Millisecond, func() {
			_, err := c.get(within(t, time.Millisecond), own)
			equal(t, "it has timed out", errors.Is(err, context.DeadlineExceeded), true)
		})
		c.want(t, 1, own)
	})
	run(t, "a reader that leaves fails nobody else", func(t *testing.T) {
		var c counter
		go func() { _, _ = c.get(within(t, time.Millisecond), own) }()
		synctest.Wait()
		c.want(t, 2, own)
	})
	run(t, "nor does one that never returns", func(t *testing.T) {
		var c counter
		go func() {
			_, _ = c.Get(t.Context(), own, func(int) (keychain.Reading[int], error) {
				time.Sleep(time.Second)
				runtime.Goexit()
				return keychain.Reading[int]{}, nil
			})
		}()
		synctest.Wait()
		c.want(t, 1, own)
	})
	run(t, "a reading covers what it says", func(t *testing.T) {
		c := counter{key: "all"}
		c.want(t, 1, own, "host a", "all")
		c.want(t, 1, own, "host b", "all")

		c.key = "image 1"
		go c.want(t, 2, own, "host", "image 1")
		synctest.Wait()
		got, err := c.Get(t.Context(), own, func(int) (keychain.Reading[int], error) { return keychain.Reading[int]{Value: -1}, nil }, "host", "image 2")
		noError(t, err)
		equal(t, "the reading for another image", got.Value, -1)
	})
	run(t, "it keeps no more than 16 MiB", func(t *testing.T) {
		var shared keychain.SharedRead[int]
		reads := 0
		get := func(key int) {
			_, err := shared.Get(t.Context(), own, func(int) (keychain.Reading[int], error) {
				reads++
				return keychain.Reading[int]{Until: time.Now().Add(time.Hour), Size: 1 << 20}, nil
			}, fmt.Sprint(key))
			noError(t, err)
		}
		for key := range 20 {
			get(key)
		}
		get(19)
		equal(t, "the reads after the newest is asked for again", reads, 20)
		get(0)
		equal(t, "the reads after the oldest is asked for again", reads, 21)
	})
}
