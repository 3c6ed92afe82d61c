package keychain

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	minBackoff = time.Second
	maxBackoff = 30 * time.Second
	// recheckGrace is how long past its MaxAge a result is used while its source is down.
	recheckGrace = 30 * time.Second
	// maxCredentials bounds what a secret full of matching keys can make us keep and try.
	maxCredentials = 100
)

// A cachedResult is a Result with the times at which it goes stale. It is never
// changed, so it needs no lock.
type cachedResult struct {
	Result
	recheckAt time.Time // when its MaxAge has passed; zero if it has none
	refreshAt time.Time // when to fetch its successor; zero if nothing in it expires
	expires   time.Time // when the first of its credentials expires
}

// normalize returns a copy of r that the provider cannot change, in which every Source is set and unique.
func (p *providerCache) normalize(r Result) Result {
	r.Notes = slices.Clone(r.Notes)
	r.Deferred = slices.DeleteFunc(slices.Clone(r.Deferred), func(d Deferred) bool { return d.Provider == nil })
	if len(r.Credentials) > maxCredentials {
		r.Credentials, r.Notes = r.Credentials[:maxCredentials], append(r.Notes, "credentials past the limit of 100 are left out")
	}
	credentials := make([]Credential, 0, len(r.Credentials))
	seen := make(map[string]int, len(r.Credentials))
	for _, c := range r.Credentials {
		if c.Anonymous() {
			continue
		}
		if c.Source == "" {
			c.Source = p.name
		}
		if seen[c.Source]++; seen[c.Source] > 1 {
			c.Source = fmt.Sprintf("%s #%d", c.Source, seen[c.Source])
		}
		c.Expires = c.Expires.Round(0) // the monotonic clock stops while a laptop sleeps
		credentials = append(credentials, c.clone())
	}
	r.Credentials = credentials
	if r.Incomplete != nil {
		r.Incomplete = p.attribute(r.Incomplete)
	}
	return r
}

// newCachedResult returns what to cache of r, or nil if nothing may be cached.
// previous is the result that was being rechecked, if any.
func newCachedResult(r Result, previous *cachedResult, now time.Time) *cachedResult {
	cached := &cachedResult{Result: r}
	cached.Credentials = unexpired(r.Credentials, now)
	for _, c := range cached.Credentials {
		if !c.Expires.IsZero() && (cached.expires.IsZero() || c.Expires.Before(cached.expires)) {
			cached.expires = c.Expires
		}
	}
	arrivedExpired := len(cached.Credentials) == 0 && len(r.Credentials) > 0
	hasLifetime := r.MaxAge > 0 || !cached.expires.IsZero()
	if arrivedExpired || !hasLifetime {
		return nil
	}
	if r.MaxAge > 0 {
		cached.recheckAt = now.Add(r.MaxAge)
	}
	switch {
	case cached.expires.IsZero():
	case previous != nil && previous.expires.Equal(cached.expires):
		cached.refreshAt = previous.refreshAt // otherwise each recheck would postpone the refresh
	default:
		cached.refreshAt = now.Add(max(jitter(cached.expires.Sub(now), 0.70, 0.80), minBackoff))
	}
	return cached
}

// unexpired returns the credentials that have not expired.
func (r *cachedResult) unexpired(now time.Time) []Credential {
	if !due(r.expires, now) {
		return r.Credentials
	}
	return unexpired(r.Credentials, now)
}

func unexpired(credentials []Credential, now time.Time) []Credential {
	return slices.DeleteFunc(slices.Clone(credentials), func(c Credential) bool { return due(c.Expires, now) })
}

// due reports whether the time at has come. The zero time never does.
func due(at, now time.Time) bool { return !at.IsZero() && !now.Before(at) }

// backoff returns the wait after a number of failures in a row, the last of which asked for retryAfter.
func backoff(failures int, retryAfter time.Duration) time.Duration {
	wait := min(minBackoff<<min(failures-1, 5), maxBackoff)
	return min(max(jitter(wait, 0.75, 1), minBackoff, retryAfter), maxBackoff)
}

// jitter returns d times a random factor between low and high.
func jitter(d time.Duration, low, high float64) time.Duration {
	return time.Duration(float64(d) * (low + (high-low)*rand.Float64()))
}
