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
				var g flight.Group[string, string]
				do := func(ctx context.Context, who string) string {
					got, _ := g.Do(ctx, "key", after(time.Second, who), flight.Terms[string]{Serves: func(string) bool { return tt.serves }})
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
		var g flight.Background[int]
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
		got, _ := joined.Wait(t.Context(), time.Time{})
		rig.Equal(t, "the first run's result", got, 5)
	})
}

func after(d time.Duration, result string) func() string {
	return func() string {
		time.Sleep(d)
		return result
	}
}

func TestDoLeavesAStuckRun(t *testing.T) {
	for name, tt := range map[string]struct {
		first, second time.Duration // how long each one's work takes
		want          string
		wantAt        time.Duration
	}{
		"a run that ends within the patience is joined": {900 * time.Millisecond, time.Millisecond, "first", 900 * time.Millisecond},
		"an older one is replaced":                      {time.Minute, time.Second, "second", 2 * time.Second},
		"and still counts if it ends first":             {3 * time.Second, time.Minute, "first", 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var g flight.Group[string, string]
				do := func(work func() string) string {
					got, _ := g.Do(t.Context(), "key", work, flight.Terms[string]{
						Serves: func(string) bool { return true }, Patience: func() time.Duration { return time.Second }, Outlives: true,
					})
					return got
				}
				began := time.Now()
				go do(after(tt.first, "first"))
				synctest.Wait()
				rig.Equal(t, "the result", do(after(tt.second, "second")), tt.want)
				rig.Equal(t, "its time", time.Since(began), tt.wantAt)
				time.Sleep(time.Hour)
			})
		})
	}
}

func TestDoGoesOnAfterAPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g flight.Group[string, string]
		panicked := flight.Catch(func() {
			g.Do(t.Context(), "key", func() string { panic(after(time.Second, "boom")()) }, flight.Terms[string]{})
		})
		synctest.Wait()
		got, _ := g.Do(t.Context(), "key", after(0, "own"), flight.Terms[string]{Serves: func(string) bool { return true }})
		rig.Equal(t, "what the second caller gets", got, "own")
		rig.Contains(t, fmt.Sprint(<-panicked), "boom")
	})
}

func TestCatch(t *testing.T) {
	rig.NoError(t, <-flight.Catch(func() {}))
	rig.Contains(t, fmt.Sprint(<-flight.Catch(func() { panic("boom") })), "panic: boom")
	rig.Contains(t, fmt.Sprint(<-flight.Catch(runtime.Goexit)), "Goexit")
}
