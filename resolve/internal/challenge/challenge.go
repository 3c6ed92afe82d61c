// Package challenge parses WWW-Authenticate headers.
//
// The grammar is that of https://www.rfc-editor.org/rfc/rfc9110#section-11.6.1.
// Mistakes that registries make are accepted where the meaning is clear: a URL
// without quotes, a missing comma, a quoted string that never ends.
package challenge

import (
	"errors"
	"net/http"
	"regexp"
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
func Parse(header http.Header) (challenges []Challenge, _ error) {
	lines := header.Values("WWW-Authenticate")
	if len(strings.Join(lines, ",")) > MaxSize {
		return nil, ErrTooLarge
	}
	for _, line := range lines { // several lines are one list, so a challenge may go on in the next
		for _, m := range word.FindAllStringSubmatch(","+line, -1) {
			separator, name, isParameter, quoted, plain := m[1], m[2], m[3] != "", m[4], m[5]
			switch {
			case isParameter && len(challenges) > 0:
				challenges[len(challenges)-1].set(name, escape.ReplaceAllString(quoted, "$1")+plain)
			case !isParameter && name != "" && strings.Contains(separator, ","): // any other is a token68, which neither Basic nor Bearer has
				challenges = append(challenges, Challenge{Scheme: strings.ToLower(name)})
			}
		}
	}
	return challenges, nil
}

// AsRuntimesRead returns the challenges of a header as far as containerd and CRI-O read them. Those take
// one from each line, and stop at the first mistake in it, such as the colon of a URL without quotes.
func AsRuntimesRead(header http.Header) http.Header {
	read := http.Header{}
	for _, line := range header.Values("WWW-Authenticate") {
		read.Add("WWW-Authenticate", wellFormed.FindString(line))
	}
	return read
}

const (
	token     = "[!#$%&'*+.^_`|~0-9A-Za-z-]"
	parameter = `\s*` + token + `+=(?:"(?:\\.|[^"\\])*"|` + token + `*)\s*`
)

var (
	wellFormed = regexp.MustCompile(`^` + token + `+(?:\s` + parameter + `(?:,` + parameter + `)*)?`)
	// word matches a scheme, or a parameter with a quoted string or a token: https://www.rfc-editor.org/rfc/rfc9110#section-5.6.4.
	word   = regexp.MustCompile(`(?s)([ \t,]*)([^ \t,=]*)(?:[ \t]*(=)[ \t]*(?:"((?:\\.|[^"])*)"?|([^ \t,]*)))?`)
	escape = regexp.MustCompile(`(?s)\\(.)`)
)

func (c *Challenge) set(name, value string) {
	fields := map[string]*string{"realm": &c.Realm, "service": &c.Service, "scope": &c.Scope, "error": &c.Error, "error_description": &c.ErrorDescription}
	if field := fields[strings.ToLower(name)]; field != nil {
		*field = strings.Clone(value) // so that a cached value does not keep the whole header alive
	}
}
