// Package errs has what package errors gains in Go 1.26, which our go.mod does not require.
package errs

import "errors"

// AsType returns the first error in err's tree that has the type E.
func AsType[E error](err error) (E, bool) {
	var found E
	ok := errors.As(err, &found)
	return found, ok
}
