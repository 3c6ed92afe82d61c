// Package scrub makes text from other programs fit for an error: one line of
// limited length, without secrets, and the same every time the same thing is wrong.
package scrub

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
)

const (
	maxInput  = 64 << 10
	maxOutput = 400
	redacted  = "[redacted]"
)

// A rule replaces one kind of text that is secret, or that changes from one request to the next.
type rule struct {
	pattern *regexp.Regexp
	with    string
}

var rules = sync.OnceValue(func() []rule {
	return []rule{
		{regexp.MustCompile(`(?i)[ ,(]*\b(?:request|trace|correlation|activity)[ _-]?id"?\s*[:=]\s*"?[\w./+=-]+"?\)?`), ""},
		{regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]*`), redacted}, // a JSON Web Token
		{regexp.MustCompile(`(https?://[^\s"?]+)\?[^\s"]*`), "$1"},  // a URL's query, which may be a signature
		{regexp.MustCompile(`(https?://)[^\s"/]+@`), "$1"},          // a URL's user and password
		{regexp.MustCompile(`(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`), "[id]"},
		{regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z| ?[+-]\d\d:?\d\d)?|\b\d{8}T\d{6}Z`), "[time]"},
		// Only the word before it tells a Unix time from the number of a project or an account.
		{regexp.MustCompile(`(?i)((?:time|timestamp|date|expir[a-z]+|reset|\b(?:exp|iat|nbf|at|now|after|before|until|since))(?: is| was| on)?\W{0,3})[12]\d{9}(?:\d{3}|\d{6}|\d{9})?\b`), "$1[time]"},
		{regexp.MustCompile(`\S+:\d+->`), ""}, // the local end of a connection
	}
})

// Text cleans s, and hides each of the secrets in it, however it is quoted,
// escaped or cut short.
func Text(s string, secrets ...string) string { return Texts([]string{s}, secrets...)[0] }

// Texts is Text for several texts. It takes time in proportion to the sum of their
// lengths and those of the secrets, since a tenant can choose both.
func Texts(texts []string, secrets ...string) []string {
	cleaned := make([]string, len(texts))
	for i, s := range texts {
		cleaned[i] = visible(Clip(s, maxInput))
	}
	for i, s := range hide(cleaned, secrets) {
		for _, r := range rules() {
			s = r.pattern.ReplaceAllString(s, r.with)
		}
		cleaned[i] = Clip(Line(s), maxOutput)
	}
	return cleaned
}

// Line folds white space and control characters into single spaces, and drops invisible characters.
func Line(s string) string {
	return strings.Join(strings.FieldsFunc(visible(s), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	}), " ")
}

// visible drops Unicode's format characters. Some of them, such as U+202E,
// reverse the text that follows; others hide text.
func visible(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, strings.ToValidUTF8(s, "?"))
}

// Clip cuts s to at most limit bytes, between characters.
func Clip(s string, limit int) string {
	const more = "..."
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-len(more)], "") + more
}

// Name cleans a registry key or image name that somebody typed, in which
// "user:password@" may stand before the host, and a token in a URL's query.
func Name(s string) string {
	if at := strings.LastIndexByte(s, '@'); at >= 0 {
		before, after := s[:at], s[at+1:]
		if strings.HasPrefix(after, "sha256:") || strings.HasPrefix(after, "sha512:") {
			at = strings.LastIndexByte(before, '@')
		}
		if at >= 0 {
			s = redacted + s[at:]
		}
	}
	if before, query, _ := strings.Cut(s, "?"); strings.Contains(query, "=") {
		s = before + "?" + redacted
	}
	return Line(Clip(s, maxOutput))
}
