package content

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// The limits of a search for near tags.
const (
	maxResults  = 5
	maxTagPages = 10
	maxTagsKept = 1000
	maxTagBytes = 4 << 20 // of all the pages together
)

// IsTag reports whether s has the characters and the length of a tag.
func IsTag(s string) bool {
	return s != "" && len(s) <= 128 && strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.") == ""
}

// A tagList gathers the pages of a repository's tags.
type tagList struct {
	get          Get
	missing      string
	tags         []string
	bytes        int64
	noRepository bool
}

// NearTags returns the tags that resemble a missing one, of those that can be listed within the limits.
// It reports false if the registry says that there is no such repository.
// See https://github.com/opencontainers/distribution-spec/blob/main/spec.md#listing-tags.
func NearTags(ctx context.Context, get Get, missing string) (near []string, exists bool) {
	l := tagList{get: get, missing: missing}
	tagsPerPage := strconv.Itoa(pageSize)
	next := l.page(ctx, url.Values{"n": {tagsPerPage}})
	pages := 1
	if next != nil { // the list is long, so look first where near tags would be
		for _, start := range starts(missing) {
			l.page(ctx, url.Values{"n": {tagsPerPage}, "last": {start}})
			pages++
		}
	}
	for ; next != nil && pages < maxTagPages; pages++ {
		next = l.page(ctx, next)
	}
	return nearest(missing, l.tags), !l.noRepository
}

// page adds the tags of one page, and returns the query for the next, or nil.
func (l *tagList) page(ctx context.Context, query url.Values) url.Values {
	if l.bytes >= maxTagBytes || ctx.Err() != nil {
		return nil
	}
	query.Del("ns") // Get adds it
	resp, failure := l.get("/tags/list", query.Encode(), http.Header{})
	if failure != nil {
		l.noRepository = l.bytes == 0 && failure.Code == string(transport.NameUnknownErrorCode)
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
		} else if inList && IsTag(tag) {
			l.tags = append(l.tags, tag)
		}
		if len(l.tags) == maxTagsKept { // comparing them takes time too, so it is done where ctx can end it
			l.tags = nearest(l.missing, l.tags)
		}
		previous = token
	}
	l.bytes += decoder.InputOffset()
	if next, _ := NextLink(resp); next != nil { // only its query is taken, so that no registry can send us elsewhere
		return next.Query()
	}
	return nil
}

// nearest returns a few of tags that resemble wanted, the nearest first. Those that
// differ only in letter case, separators or a leading "v" come before those with
// a typo, and last come those that have more or fewer parts, as 1.2.3 has for 1.2.
func nearest(wanted string, tags []string) []string {
	type scored struct {
		tag   string
		score int
	}
	var near []scored
	plain := simplify(wanted)
	allowed := min(max(len(plain)/4, 1), 3)
	for _, tag := range tags {
		other := simplify(tag)
		switch edits := distance(plain, other, allowed); {
		case tag == wanted:
		case edits == 0, edits <= allowed && edits < min(len(wanted), len(tag)):
			near = append(near, scored{tag, edits})
		case strings.HasPrefix(other, plain+"."), strings.HasPrefix(plain, other+"."):
			near = append(near, scored{tag, allowed + max(len(other)-len(plain), len(plain)-len(other))})
		}
	}
	slices.SortFunc(near, func(a, b scored) int {
		return cmp.Or(a.score-b.score, commonPrefix(plain, simplify(b.tag))-commonPrefix(plain, simplify(a.tag)), strings.Compare(a.tag, b.tag))
	})
	var result []string
	for _, s := range slices.Compact(near) {
		result = append(result, s.tag)
	}
	return result[:min(len(result), maxResults)]
}

// starts returns places in a sorted list of tags, each just before where near ones would be.
func starts(wanted string) []string {
	plain := withoutV(strings.ToLower(wanted))
	places := []string{plain[:len(plain)-1]}
	if isDigit(plain[0]) {
		places = append(places, "v"+places[0])
	}
	return slices.DeleteFunc(places, func(s string) bool { return s == "" })
}

var separators = strings.NewReplacer("-", ".", "_", ".")

func simplify(tag string) string { return separators.Replace(withoutV(strings.ToLower(tag))) }

func withoutV(tag string) string {
	if len(tag) > 1 && tag[0] == 'v' && isDigit(tag[1]) {
		return tag[1:]
	}
	return tag
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func commonPrefix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// distance counts insertions, deletions, changes and swaps of neighbours. It
// returns limit+1 as soon as it is sure to be over limit.
func distance(a, b string, limit int) int {
	if len(a) > len(b)+limit || len(b) > len(a)+limit {
		return limit + 1
	}
	same := commonPrefix(a, b)
	if a, b = a[same:], b[same:]; a == "" || b == "" {
		return len(a) + len(b)
	}
	if limit == 0 {
		return 1
	}
	best := min(distance(a[1:], b[1:], limit-1), distance(a[1:], b, limit-1), distance(a, b[1:], limit-1))
	if len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] {
		best = min(best, distance(a[2:], b[2:], limit-1))
	}
	return 1 + best
}
