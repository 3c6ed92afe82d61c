package verdict

import (
	"bytes"
	"html"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/ctxchain/ctxchain/internal/netfault"
)

const (
	maxManifest      = 4 << 20
	maxTokenResponse = 1 << 20
	// maxErrorBody is how much of a failed response is read.
	maxErrorBody = 64 << 10
)

// A heldBody is a response's body, read into memory. That of a failure has what the
// server says in it, and none of those texts is cleaned.
type heldBody struct {
	*bytes.Reader
	data []byte

	code, message string // as in https://github.com/opencontainers/distribution-spec/blob/main/spec.md#error-codes
	isPage        bool   // it is a web page
	title         string // of the page
}

func (*heldBody) Close() error { return nil }

var titlePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?is)<title[^>]*>(.*?)</title`) })

// bodyOf reads the body of resp once, which frees the connection. The body can still be read afterwards.
func bodyOf(resp *http.Response) *heldBody {
	if body, ok := resp.Body.(*heldBody); ok {
		return body
	}
	data, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody)) // whatever could be read is all there is to tell
	_ = resp.Body.Close()
	body := &heldBody{Reader: bytes.NewReader(data), data: data}
	resp.Body = body

	data = bytes.TrimPrefix(data, []byte("\ufeff")) // servers on Windows begin with a byte order mark
	markup := bytes.HasPrefix(bytes.TrimSpace(data), []byte("<"))
	switch {
	case markup && (IsWebPage(resp) || strings.HasPrefix(http.DetectContentType(data), "text/html")):
		body.isPage = true
		if match := titlePattern().FindSubmatch(data); match != nil {
			body.title = strings.TrimSpace(html.UnescapeString(string(match[1])))
		}
	case utf8.Valid(data):
		body.code, body.message = netfault.Problem(data)
	}
	return body
}

func (b *heldBody) explains() bool { return b.code != "" || b.message != "" || b.title != "" }

// IsWebPage reports whether resp says that it is HTML, which no registry's own response is.
func IsWebPage(resp *http.Response) bool {
	return strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html")
}

// IsPageForWrite reports whether a write was answered by a web page that says 200, as a gateway's
// login page does. Clients take that for success. It reads such a body into memory.
func IsPageForWrite(resp *http.Response) bool {
	return resp.StatusCode == http.StatusOK && IsWebPage(resp) && !IsRead(beforeRedirects(resp.Request)) && bodyOf(resp).isPage
}

// Discard closes a response. It reads a short body into memory first, so that the connection can be used again.
func Discard(resp *http.Response) {
	if resp != nil && resp.Body != http.NoBody {
		bodyOf(resp)
	}
}

// Clone returns a copy of a response that has passed Discard, for one more reader. They have one Header.
func Clone(resp *http.Response) *http.Response {
	if resp == nil {
		return nil
	}
	clone := *resp
	if held, ok := resp.Body.(*heldBody); ok {
		body := *held
		body.Reader = bytes.NewReader(body.data)
		clone.Body = &body
	}
	return &clone
}

// Preload reads a manifest or a token response into memory, within its limit. It
// leaves any other response as it is. After a failure, resp is closed.
func Preload(resp *http.Response) *Failure {
	req := resp.Request
	if _, held := resp.Body.(*heldBody); held || resp.StatusCode >= http.StatusMultipleChoices || req.Method == http.MethodHead {
		return nil
	}
	const manifestTooLarge = "the manifest is larger than the limit of 4 MiB"
	limit, tooLarge := int64(maxManifest), Malformed(manifestTooLarge)
	switch {
	case IsForToken(req):
		limit, tooLarge = maxTokenResponse, Malformed("the token response is larger than the limit of 1 MiB")
	case !ReadsManifest(req):
		return nil
	case resp.Header.Get("Docker-Content-Digest") != "": // so it is the image itself, and no stray answer
		tooLarge = InvalidImage(manifestTooLarge)
	}
	defer resp.Body.Close()
	if resp.ContentLength > limit {
		return tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
	switch {
	case err != nil:
		return NoResponse(req, new(netfault.Progress), err)
	case int64(len(data)) > limit:
		return tooLarge
	}
	resp.Body = &heldBody{Reader: bytes.NewReader(data), data: data}
	return nil
}

// Content returns the body of a response that has passed Preload.
func Content(resp *http.Response) []byte { return bodyOf(resp).data }
