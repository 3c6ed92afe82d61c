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
	Cause  Cause
}

// A Cause says why no host is left.
type Cause int

const (
	// MarkedBlocked means that Source blocks the name.
	MarkedBlocked Cause = iota
	// NoCapableHost means that none of the hosts that Source lists may serve this kind of request.
	NoCapableHost
	// OtherPort means that Source moves the registry by a prefix that lacks the image's port.
	OtherPort
)

func (e *BlockedError) Error() string {
	name := scrub.Name(e.Name)
	switch e.Cause {
	case NoCapableHost:
		return fmt.Sprintf("%s gives no host the capabilities for this request to %s", e.Source, name)
	case OtherPort:
		return fmt.Sprintf("%s would move %s to that port of another host; to allow it, add a [[registry]] table whose prefix has the port", e.Source, name)
	default:
		return fmt.Sprintf("%s is blocked by %s", name, e.Source)
	}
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
