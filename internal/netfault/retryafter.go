package netfault

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// RetryAfter returns the wait that a response asks for, up to a day, or zero.
// See https://www.rfc-editor.org/rfc/rfc9110#name-retry-after.
func RetryAfter(header http.Header) time.Duration {
	const day = 24 * time.Hour
	value := strings.TrimSpace(header.Get("Retry-After"))
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil {
		return time.Duration(min(seconds, uint64(day/time.Second))) * time.Second
	}
	if when, err := http.ParseTime(value); err == nil {
		sent, _ := http.ParseTime(header.Get("Date")) // our clock may differ from the server's
		return min(max(when.Sub(cmp.Or(sent, time.Now())), 0), day)
	}
	return 0
}
