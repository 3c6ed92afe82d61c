package scrub

import (
	"regexp"
	"sync"
)

// directories matches the start of a word, and then the directories of an absolute path.
var directories = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(^|[\s"'(=])(?:[A-Za-z]:|~)?(?:[/\\][^\s/\\"']+)+[/\\]`)
})

// Paths leaves only the file's name of each absolute path in text, which is for a tenant.
func Paths(text string) string { return directories().ReplaceAllString(text, "$1") }
