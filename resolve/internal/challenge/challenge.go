// Package challenge parses WWW-Authenticate headers.
//
// The grammar is that of https://www.rfc-editor.org/rfc/rfc9110#section-11.6.1.
// Mistakes that registries make are accepted where the meaning is clear: a URL
// without quotes, a missing comma, a quoted string that never ends.
package challenge

import (
	"errors"
	"net/http"
	"strings"
)

// MaxSize is the most that the challenges of one response may hold.
const MaxSize = 64 << 10

// ErrTooLarge is the error for more than MaxSize bytes of challenges.
var ErrTooLarge = errors.New("its challenges are larger than the limit of 64 KiB")

// The schemes that registries use.
const (
	Basic  = "basic"
	Bearer = "bearer"
)

// A Challenge is one way of authenticating that a server offers. It has the
// parameters of https://www.rfc-editor.org/rfc/rfc6750#section-3, and the
// "service" of the distribution token spec.
type Challenge struct {
	Scheme                  string // in lower case
	Realm, Service, Scope   string
	Error, ErrorDescription string
}

// Parse returns all the challenges in a response's header, in order.
func Parse(header http.Header) ([]Challenge, error) {
	lines, size := header.Values("WWW-Authenticate"), 0
	for _, line := range lines {
		size += len(line) + 1
	}
	if size > MaxSize+1 {
		return nil, ErrTooLarge
	}
	var challenges []Challenge
	for _, line := range lines { // several lines are one list, so a challenge may go on in the next
		challenges = parseLine(challenges, line)
	}
	return challenges, nil
}

func parseLine(challenges []Challenge, line string) []Challenge {
	const space = " \t"
	for startsElement := true; ; {
		rest := strings.TrimLeft(line, space+",")
		if rest == "" {
			return challenges
		}
		startsElement = startsElement || strings.Contains(line[:len(line)-len(rest)], ",")
		name, rest := cutAny(rest, space+",=")
		value, isParameter := strings.CutPrefix(strings.TrimLeft(rest, space), "=")
		switch {
		case isParameter:
			if value, rest = cutValue(strings.TrimLeft(value, space)); len(challenges) > 0 {
				challenges[len(challenges)-1].set(name, value)
			}
		case startsElement:
			challenges = append(challenges, Challenge{Scheme: strings.ToLower(name)})
		default: // a token68, which neither Basic nor Bearer has
		}
		line, startsElement = rest, false
	}
}

// cutValue reads a token or a quoted string: https://www.rfc-editor.org/rfc/rfc9110#section-5.6.4.
func cutValue(s string) (value, rest string) {
	if !strings.HasPrefix(s, `"`) {
		return cutAny(s, " \t,")
	}
	var unquoted strings.Builder
	for i := 1; i < len(s); i++ {
		switch {
		case s[i] == '"':
			return unquoted.String(), s[i+1:]
		case s[i] == '\\' && i+1 < len(s):
			i++
		}
		unquoted.WriteByte(s[i])
	}
	return unquoted.String(), ""
}

func cutAny(s, separators string) (before, rest string) {
	if i := strings.IndexAny(s, separators); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}

func (c *Challenge) set(name, value string) {
	value = strings.Clone(value) // so that a cached value does not keep the whole header alive
	switch strings.ToLower(name) {
	case "realm":
		c.Realm = value
	case "service":
		c.Service = value
	case "scope":
		c.Scope = value
	case "error":
		c.Error = value
	case "error_description":
		c.ErrorDescription = value
	}
}
