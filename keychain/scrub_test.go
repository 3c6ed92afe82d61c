package keychain_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/keychain"
)

// refuseLarge has n passwords of 700 KiB refused.
func refuseLarge(ctx context.Context, n int) error {
	specs := make([]string, n)
	for i := range specs {
		specs[i] = fmt.Sprint("login ", i, "=", strings.Repeat(fmt.Sprint("hunter", i), 700<<10/8))
	}
	chain := keychain.New(keychain.Options{}, newStub("p", keychain.Normal, gives(time.Hour, specs...)))
	defer chain.Close()
	var last string
	return chain.Try(ctx, app, func(_ context.Context, c keychain.Credential) error {
		defer func() { last = c.Config.Password }()
		return keychain.Refused(errors.New("no better than " + last[:min(len(last), 40)]))
	})
}

// The work is measured by what it allocates, since each pass over a secret copies it.
func TestScrubbingIsLinear(t *testing.T) {
	allocated := func(n int) float64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := refuseLarge(t.Context(), n)
		runtime.ReadMemStats(&after)
		equal(t, "an earlier password is in "+err.Error(), strings.Contains(err.Error(), "hunter"), false)
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	if ratio := allocated(12) / allocated(3); ratio > 5 {
		t.Errorf("four times the passwords take %.1f times the work", ratio)
	}
}

func BenchmarkTryWithLargePasswords(b *testing.B) {
	for _, n := range []int{10, 30} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				_ = refuseLarge(b.Context(), n)
			}
		})
	}
}
