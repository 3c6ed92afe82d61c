// Package ptr has what the function new gains in Go 1.26, which our go.mod does not require.
package ptr

// To returns a pointer to a copy of value.
func To[T any](value T) *T { return &value }
