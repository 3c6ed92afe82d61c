package resolve

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/neartag"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// The limits of a search for near tags.
const (
	tagListTime = 3 * time.Second
	maxTagPages = 10
	maxTagsKept = 1000
	maxTagBytes = 4 << 20 // of all the pages together
	tagsPerPage = "1000"  // the most that ECR allows
)

// A tagLister lists a repository's tags with the client that was told of a missing
// one. It starts no search, so what it is told changes no error and fetches no credential.
type tagLister struct {
	client *client
	sure   bool // the registry showed the repository to the client

	missing string
	header  http.Header
	tags    []string
	bytes   int64
}

// consider keeps the client that is the likeliest to be allowed to list.
func (l *tagLister) consider(c *client, f *verdict.Failure) {
	if f.Reason != keychain.NotFound || f.Code == string(transport.NameUnknownErrorCode) {
		return
	}
	if sure := f.Next != verdict.NextCredential; sure || l.client == nil || (!l.sure && l.client.endpoint != c.endpoint) {
		l.client, l.sure = c, sure
	}
}

// near returns the tags that resemble a missing one, of those that can be listed within the limits.
// See https://github.com/opencontainers/distribution-spec/blob/main/spec.md#listing-tags.
func (l *tagLister) near(ctx context.Context, r *Resolver, missing, userAgent string) []string {
	if l.client == nil {
		return nil
	}
	deadline, _ := ctx.Deadline() // Check has set one
	ctx, cancel := context.WithTimeout(ctx, min(tagListTime, time.Until(deadline)/2))
	defer cancel()
	l.missing, l.header = missing, http.Header{"User-Agent": {userAgent}}
	l.client.Next, l.client.List = r.lowerLayers(l.client.host, retry.Transport{Outage: new(retry.Outage)}), true

	next := l.page(ctx, url.Values{"n": {tagsPerPage}})
	pages := 1
	if next != nil { // the list is long, so look first where near tags would be
		for _, start := range neartag.Starts(missing) {
			l.page(ctx, url.Values{"n": {tagsPerPage}, "last": {start}})
			pages++
		}
	}
	for ; next != nil && pages < maxTagPages; pages++ {
		next = l.page(ctx, next)
	}
	return neartag.Nearest(missing, l.tags)
}

// page adds the tags of one page, and returns the query for the next, or nil.
func (l *tagLister) page(ctx context.Context, query url.Values) url.Values {
	if l.bytes >= maxTagBytes || ctx.Err() != nil {
		return nil
	}
	query.Del("ns") // locate adds it
	resp, failure := l.client.get(ctx, "/tags/list", query.Encode(), l.header)
	if failure != nil {
		return nil
	}
	defer resp.Body.Close()
	// Tokens are read one at a time, so that a page which is cut off by a limit still counts.
	decoder := json.NewDecoder(io.LimitReader(resp.Body, maxTagBytes-l.bytes))
	var previous json.Token
	for inList := false; ; {
		token, err := decoder.Token()
		if err != nil || ctx.Err() != nil {
			break
		}
		if tag, isText := token.(string); !isText {
			inList = token == json.Delim('[') && previous == "tags"
		} else if inList && isMadeOf(tag, tagCharacters, maxTag) {
			l.tags = append(l.tags, tag)
		}
		if len(l.tags) == maxTagsKept { // comparing them takes time too, so it is done where ctx can end it
			l.tags = neartag.Nearest(l.missing, l.tags)
		}
		previous = token
	}
	l.bytes += decoder.InputOffset()
	return nextPage(resp.Header)
}

// nextPage takes only the query of the Link, so that no registry can send us elsewhere.
func nextPage(header http.Header) url.Values {
	for _, line := range header.Values("Link") {
		for _, link := range strings.Split(line, "<")[1:] {
			target, parameters, _ := strings.Cut(link, ">")
			if u, err := url.Parse(target); err == nil && strings.Contains(parameters, "next") {
				return u.Query()
			}
		}
	}
	return nil
}
