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

// maxErrorBody is how much of a failed response is read.
const maxErrorBody = 64 << 10

// An errorBody is the body of a failed response, read into memory, with what the
// server says in it. None of its texts is cleaned.
type errorBody struct {
	*bytes.Reader
	data []byte

	code, message string // as in https://github.com/opencontainers/distribution-spec/blob/main/spec.md#error-codes
	isPage        bool   // it is a web page
	title         string // of the page
}

func (*errorBody) Close() error { return nil }

var titlePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?is)<title[^>]*>(.*?)</title`) })

// bodyOf reads the body of resp once, which frees the connection. The body can still be read afterwards.
func bodyOf(resp *http.Response) *errorBody {
	if body, ok := resp.Body.(*errorBody); ok {
		return body
	}
	data, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody)) // whatever could be read is all there is to tell
	_ = resp.Body.Close()
	body := &errorBody{Reader: bytes.NewReader(data), data: data}
	resp.Body = body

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

func (b *errorBody) explains() bool { return b.code != "" || b.message != "" || b.title != "" }

// IsWebPage reports whether resp says that it is HTML, which no registry's own response is.
func IsWebPage(resp *http.Response) bool {
	return strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html")
}

// Discard closes a response that is not needed. It reads a short body first, so that the connection can be used again.
func Discard(resp *http.Response) {
	if resp == nil {
		return
	}
	if _, inMemory := resp.Body.(*errorBody); !inMemory && resp.Body != http.NoBody {
		_, _ = io.CopyN(io.Discard, resp.Body, maxErrorBody)
	}
	_ = resp.Body.Close()
}

// ReadBody reads and closes a successful response. If the body has more than
// limit bytes, the failure has the message tooLarge.
func ReadBody(resp *http.Response, limit int64, tooLarge string) ([]byte, *Failure) {
	defer resp.Body.Close()
	if resp.ContentLength > limit {
		return nil, Malformed(tooLarge)
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
	switch ctx := resp.Request.Context(); {
	case err != nil && ctx.Err() != nil:
		return nil, Interrupted(ctx, resp.Request)
	case err != nil:
		return nil, Malformed("the response of " + string(partyOf(resp.Request)) + " was cut off")
	case int64(len(data)) > limit:
		return nil, Malformed(tooLarge)
	}
	return data, nil
}
