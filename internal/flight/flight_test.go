package flight_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/internal/test/rig"
)

func TestDoSharesOnlyWhatIsComplete(t *testing.T) {
	for name, tt := range map[string]struct {
		firstHas time.Duration
		serves   bool
		want     string
	}{
		"a result is shared":                  {time.Hour, true, "first"},
		"unless its caller's context ended":   {time.Millisecond, true, "second"},
		"or the one who waited turns it down": {time.Hour, false, "second"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var g flight.Group[string]
				do := func(ctx context.Context, who string) string {
					got, err := g.Do(ctx, "key", func() string {
						time.Sleep(time.Second)
						return who
					}, func(string) bool { return tt.serves })
					rig.NoError(t, err)
					return got
				}
				first := make(chan string)
				go func() { first <- do(rig.Within(t, tt.firstHas), "first") }()
				synctest.Wait()
				rig.Equal(t, "what the second gets", do(t.Context(), "second"), tt.want)
				rig.Equal(t, "what the first gets", <-first, "first")
			})
		})
	}
}

func TestGoOutlivesThoseWhoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g flight.Group[int]
		slow := func(n int) func() int {
			return func() int {
				time.Sleep(time.Duration(n) * time.Second)
				return n
			}
		}
		_, ok := g.Go("key", slow(5)).Wait(rig.Within(t, time.Second), time.Time{})
		rig.Equal(t, "a result before the context ends", ok, false)
		joined := g.Go("key", slow(1))
		_, ok = joined.Wait(t.Context(), time.Now().Add(time.Second))
		rig.Equal(t, "a result before the limit", ok, false)
		got, _ := g.Hedge(rig.Within(t, 2*time.Second+time.Millisecond), "key", func(string) int { return slow(1)() })
		rig.Equal(t, "the earlier of two", got, 1)
		got, _ = joined.Wait(t.Context(), time.Time{})
		rig.Equal(t, "the first run's result", got, 5)
	})
}

func TestCatch(t *testing.T) {
	rig.NoError(t, <-flight.Catch(func() {}))
	rig.Contains(t, fmt.Sprint(<-flight.Catch(func() { panic("boom") })), "panic: boom")
	rig.Contains(t, fmt.Sprint(<-flight.Catch(runtime.Goexit)), "Goexit")
}
