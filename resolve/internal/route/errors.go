package route

import (
	"fmt"

	"github.com/ctxchain/ctxchain/internal/scrub"
)

// A BlockedError says that the configuration leaves no host to ask.
type BlockedError struct {
	// Name is the image's registry and repository.
	Name string
	// Source is the file that blocks it, or says that code does.
	Source string
	// NoCapableHost is true if nothing is marked as blocked, but none of the
	// hosts that Source lists may serve this kind of request.
	NoCapableHost bool
}

func (e *BlockedError) Error() string {
	if e.NoCapableHost {
		return fmt.Sprintf("%s gives no host the capabilities for this request to %s", e.Source, scrub.Name(e.Name))
	}
	return fmt.Sprintf("%s is blocked by %s", scrub.Name(e.Name), e.Source)
}

// A RewriteError says that a rule turns an image's name into an invalid one.
type RewriteError struct {
	// Name is the image's registry and repository, and Result is what became of it.
	Name, Result string
	// Source is the file that has the rule, or says that code does.
	Source string
}

func (e *RewriteError) Error() string {
	return fmt.Sprintf("%s rewrites %s to %q, which is not a valid repository", e.Source, scrub.Name(e.Name), scrub.Name(e.Result))
}
