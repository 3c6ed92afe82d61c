// Package memhttp is an HTTP transport for tests that answers from memory, by
// rules. It opens no socket, so it works on the fake clock of testing/synctest,
// and any address is only a string to it.
package memhttp

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// A Responder answers one request.
type Responder func(*http.Request) (*http.Response, error)

// A Rule answers the requests whose [Summary] matches a regular expression.
type Rule struct {
	pattern *regexp.Regexp
	respond Responder
	once    bool
}

// On returns a rule for every request that matches.
func On(pattern string, respond Responder) Rule {
	return Rule{pattern: regexp.MustCompile(pattern), respond: respond}
}

// Once returns a rule for the first request that matches.
func Once(pattern string, respond Responder) Rule {
	return Rule{pattern: regexp.MustCompile(pattern), respond: respond, once: true}
}

// A Transport answers each request by the first rule that matches it, and
// refuses the connection if none does. It is safe for concurrent use.
type Transport struct {
	mu    sync.Mutex // guards the fields below
	rules []Rule
	seen  []string
}

// New returns a Transport with these rules.
func New(rules ...Rule) *Transport { return &Transport{rules: slices.Clone(rules)} }

// Prepend puts rules before those that t has.
func (t *Transport) Prepend(rules ...Rule) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rules = slices.Concat(rules, t.rules)
}

// Take returns the Summary of each request since the last call.
func (t *Transport) Take() (summaries []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	summaries, t.seen = t.seen, nil
	return summaries
}

// RoundTrip implements http.RoundTripper. It reads all of the request's body before it responds.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	received, err := receive(req)
	if err != nil {
		return nil, err
	}
	resp, err := t.responder(Summary(received))(received)
	if err != nil {
		return nil, err
	}
	if resp.Request = req; req.Method == http.MethodHead {
		resp.Body = http.NoBody
	}
	return resp, nil
}

func (t *Transport) responder(summary string) Responder {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen = append(t.seen, summary)
	for i, rule := range t.rules {
		if !rule.pattern.MatchString(summary) {
			continue
		}
		if rule.once {
			t.rules = slices.Delete(t.rules, i, i+1)
		}
		return rule.respond
	}
	return Fail(syscall.ECONNREFUSED)
}

// receive returns req as a server has it, with its body in memory and any form in PostForm.
func receive(req *http.Request) (*http.Request, error) {
	var body []byte
	if req.Body != nil {
		defer req.Body.Close()
		var err error
		if body, err = io.ReadAll(req.Body); err != nil {
			return nil, err
		}
	}
	received := req.Clone(req.Context())
	received.Body, received.PostForm = io.NopCloser(bytes.NewReader(body)), url.Values{}
	if req.Header.Get("Content-Type") == "application/x-www-form-urlencoded" {
		received.PostForm, _ = url.ParseQuery(string(body)) // a broken form holds no login
	}
	return received, req.Context().Err()
}

// Summary describes a request as "GET reg.example/token basic:good": its method,
// its URL, and how it is authenticated. The URL has no query, and has a scheme
// only for plain HTTP. The last word is one of none, basic:USER, bearer:USER,
// password:USER and refresh:TOKEN, of which the last two are OAuth grants.
func Summary(req *http.Request) string {
	target := req.URL.Host + req.URL.Path
	if req.URL.Scheme == "http" {
		target = "http://" + target
	}
	return req.Method + " " + target + " " + authentication(req)
}

func authentication(req *http.Request) string {
	if user, _, ok := req.BasicAuth(); ok {
		return "basic:" + user
	}
	if token, ok := strings.CutPrefix(req.Header.Get("Authorization"), "Bearer "); ok {
		return "bearer:" + strings.TrimPrefix(token, tokenPrefix)
	}
	switch form := req.PostForm; form.Get("grant_type") {
	case "password":
		return "password:" + form.Get("username")
	case "refresh_token":
		return "refresh:" + form.Get("refresh_token")
	}
	return "none"
}
