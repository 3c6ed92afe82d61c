package content

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// The limits of a whole list.
const (
	maxTags      = 1_000_000
	maxPages     = 20_000
	maxIdlePages = 100 // in a row that bring no new tag
	maxPageBytes = 256 << 20
	maxValue     = 1 << 20 // of one JSON value, which the decoder holds whole
	maxTagLength = 255
	pageSize     = 1000 // the most that ECR allows
)

// A Follow gets the page that a response links to.
type Follow func(from *http.Response, next *url.URL) (*http.Response, *verdict.Failure)

// AllTags reads every page of a repository's tags:
// https://github.com/opencontainers/distribution-spec/blob/main/spec.md#listing-tags.
//
// It asks for large pages. If the registry refuses that, or fills such a page and links
// to no next, it asks without a size, to which the answer is the whole list or has a link.
func AllTags(get Get, follow Follow) ([]string, *verdict.Failure) {
	var l wholeList
	resp, failure := get("/tags/list", "n="+strconv.Itoa(pageSize), http.Header{}) //nolint:bodyclose // readPages closes it
	if failure == nil {
		failure = l.readPages(resp, follow)
	}
	refusesSize := resp == nil && failure.Status == http.StatusBadRequest
	if refusesSize || (failure == nil && l.pages == 1 && l.onLastPage == pageSize) {
		l = wholeList{}
		if resp, failure = get("/tags/list", "", http.Header{}); failure == nil { //nolint:bodyclose // readPages closes it
			failure = l.readPages(resp, follow)
		}
	}
	if failure != nil {
		return nil, failure
	}
	return l.tags, nil
}

// A wholeList gathers the pages of one list.
type wholeList struct {
	tags                    []string
	has                     map[string]bool
	pages, idle, onLastPage int
}

func (l *wholeList) readPages(resp *http.Response, follow Follow) *verdict.Failure {
	l.tags, l.has = []string{}, map[string]bool{}
	followed := map[[sha256.Size]byte]bool{}
	for {
		if failure := l.readPage(resp); failure != nil {
			return failure
		}
		next, err := NextLink(resp)
		if err != nil {
			return verdict.Malformed("the list's link to its next page is no HTTP URL")
		}
		if next == nil {
			return nil
		}
		key := sha256.Sum256([]byte(next.String()))
		switch {
		case followed[key], l.idle >= maxIdlePages:
			return verdict.Malformed("the list's pages go round in a loop")
		case l.pages >= maxPages:
			return listPastLimit("20,000 pages")
		}
		followed[key] = true
		var failure *verdict.Failure
		if resp, failure = follow(resp, next); failure != nil { //nolint:bodyclose // readPage closes it
			if failure.Ordinary { // so it says nothing about the repository
				return verdict.Malformed(fmt.Sprintf("page %d of the list was answered with the status %d", l.pages+1, failure.Status))
			}
			return failure
		}
	}
}

func listPastLimit(limit string) *verdict.Failure {
	return verdict.Guarded(verdict.Plain(verdict.Fail, keychain.Blocked, "the list of tags is past the limit of "+limit).Err)
}

var (
	errNoList   = verdict.Malformed("the registry's response is not a list of tags")
	errBadTag   = verdict.Malformed("the list has something that cannot be a tag")
	errManyTags = listPastLimit("1,000,000 tags")
	errLongPage = listPastLimit("256 MiB for a page, or 1 MiB for a value in it")
)

// readPage adds a page's tags, and closes it. It reads one value at a time, since some registries describe every manifest beside them.
func (l *wholeList) readPage(resp *http.Response) *verdict.Failure {
	defer resp.Body.Close()
	body, before := &pageReader{Reader: resp.Body}, len(l.tags)
	body.decoder = json.NewDecoder(body)
	l.pages, l.onLastPage = l.pages+1, 0
	err := l.decode(body.decoder)
	if l.idle++; len(l.tags) > before {
		l.idle = 0
	}
	switch failure, isOurs := errs.AsType[*verdict.Failure](err); {
	case err == nil:
		return nil
	case verdict.IsWebPage(resp):
		return verdict.WebPage()
	case isOurs:
		return failure
	case body.broken != nil:
		return verdict.NoResponse(resp.Request, new(netfault.Progress), body.broken)
	}
	return errNoList
}

// decode reads the object {"name": ..., "tags": [...]}. An empty repository's tags may be null, or left out.
func (l *wholeList) decode(decoder *json.Decoder) error {
	if open, err := decoder.Token(); open != json.Delim('{') {
		return errors.Join(err, io.ErrUnexpectedEOF)
	}
	isList := false
	for decoder.More() {
		key, err := decoder.Token()
		name, _ := key.(string)
		if err == nil && strings.EqualFold(name, "tags") {
			err = l.decodeTags(decoder)
		} else if err == nil {
			err = skipValue(decoder)
		}
		if err != nil || name == "errors" {
			return errors.Join(err, io.ErrUnexpectedEOF)
		}
		isList = isList || strings.EqualFold(name, "tags") || name == "name"
	}
	if _, err := decoder.Token(); err != nil || !isList {
		return errors.Join(err, io.ErrUnexpectedEOF)
	}
	return nil
}

func (l *wholeList) decodeTags(decoder *json.Decoder) error {
	switch open, err := decoder.Token(); {
	case err != nil, open == nil:
		return err
	case open != json.Delim('['):
		return errNoList
	}
	for ; decoder.More(); l.onLastPage++ {
		token, err := decoder.Token()
		tag, _ := token.(string)
		switch {
		case err != nil:
			return err
		case tag == "", len(tag) > maxTagLength, strings.ContainsFunc(tag, func(r rune) bool { return r <= ' ' || r > '~' }):
			return errBadTag
		case len(l.tags) == maxTags && !l.has[tag]:
			return errManyTags
		case !l.has[tag]:
			l.tags, l.has[tag] = append(l.tags, tag), true
		}
	}
	_, err := decoder.Token()
	return err
}

func skipValue(decoder *json.Decoder) error {
	const deepest = 100
	for depth := 0; depth < deepest; {
		token, err := decoder.Token()
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if err != nil || depth == 0 {
			return err
		}
	}
	return errNoList
}

// A pageReader holds a page to its limits, and tells a lost connection from a page that does not parse.
type pageReader struct {
	io.Reader
	decoder *json.Decoder
	read    int64
	broken  error
}

func (r *pageReader) Read(p []byte) (int, error) {
	if r.read > maxPageBytes || r.read-r.decoder.InputOffset() > maxValue {
		return 0, errLongPage
	}
	n, err := r.Reader.Read(p)
	if r.read += int64(n); err != nil && !errors.Is(err, io.EOF) {
		r.broken = err
	}
	return n, err
}

var relation = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i);\s*rel\s*=\s*(?:"([^"]*)"|([^\s;,]*))`) })

// NextLink returns the URL of a list's next page, or nil if resp is the last: https://www.rfc-editor.org/rfc/rfc8288#section-3.
// A link without a relation counts too, as it does for go-containerregistry.
func NextLink(resp *http.Response) (*url.URL, error) {
	for _, line := range resp.Header.Values("Link") {
		if !strings.Contains(line, "<") && strings.TrimSpace(line) != "" {
			return nil, errNoList
		}
		for _, link := range strings.Split(line, "<")[1:] {
			target, parameters, _ := strings.Cut(link, ">")
			if rel := relation().FindStringSubmatch(parameters); rel != nil && !slices.Contains(strings.Fields(strings.ToLower(rel[1]+rel[2])), "next") {
				continue
			}
			next, err := resp.Request.URL.Parse(target)
			if err != nil || next.Hostname() == "" || (next.Scheme != "http" && next.Scheme != "https") {
				return nil, errNoList
			}
			next.User, next.Fragment = nil, ""
			return next, nil
		}
	}
	return nil, nil
}
