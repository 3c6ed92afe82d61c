package resolve

import (
	"runtime"
	"strings"
)

// pushChecks are the functions of go-containerregistry's remote package that read
// from a registry to decide what a push must write.
var pushChecks = [...]string{".manifestExists", ".checkExistingBlob", ".commitSubjectReferrers"}

// calledByPush reports whether the current request is such a read. A mirror must
// not answer it: if the mirror has what the registry lacks, the push would report
// success without having written anything. The request itself is byte for byte
// that of remote.Head, so only the call stack can tell.
func calledByPush() bool {
	var callers [64]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		for _, check := range pushChecks {
			if strings.HasSuffix(frame.Function, check) && strings.Contains(frame.Function, "/pkg/v1/remote.") {
				return true
			}
		}
	}
	return false
}
