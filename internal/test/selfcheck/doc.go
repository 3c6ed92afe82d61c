// Package selfcheck tests the repository itself: what each package links, and
// that the code in the documentation compiles.
package selfcheck
