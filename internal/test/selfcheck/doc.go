// Package selfcheck tests the repository itself: what each package imports and
// links, and that the code in the documentation builds and runs.
package selfcheck
