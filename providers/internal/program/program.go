// Package program explains the failures of helpers, plugins and cloud CLIs.
package program

import (
	"context"
	"errors"

	"github.com/ctxchain/ctxchain/internal/child"
	"github.com/ctxchain/ctxchain/keychain"
)

// Concurrency is how many of one provider's programs run at a time, for keychain.Scope.
const Concurrency = 8

// ErrBadOutput is wrapped by the error for a program that succeeded, and printed the wrong thing.
var ErrBadOutput = errors.New("printed something unusable")

// Failure explains an error of child.Command.Run, or one that wraps ErrBadOutput.
// The program's output may hold secrets, so the hint says how to see it instead.
func Failure(name string, err error, byHand string) *keychain.Error {
	e := &keychain.Error{Reason: keychain.ProviderUnavailable, Message: name + " " + err.Error(), Hint: "to see why, run: " + byHand, Err: err}
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		e.Reason, e.Message = keychain.ProviderTimeout, name+" gave no answer in time"
	case errors.Is(err, child.ErrCannotStart), errors.Is(err, child.ErrTooMuch), errors.Is(err, ErrBadOutput):
		e.Reason = keychain.InvalidConfig
	}
	e.ScopeSpecific = !errors.Is(err, child.ErrCannotStart) // a program that runs may work for another host
	return e
}
