package retry

import (
	"hash/maphash"
	"net/http"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	// recordLife is how long it is remembered that a host has turned somebody away, or has accepted them.
	recordLife = time.Minute
	// After so many rejections in a row, the repository or the credential is the likelier cause, and not the pace.
	repositoryStreak, loginStreak = 3, 6
	// MaxPause is the longest that one Retry-After counts for other calls.
	MaxPause = time.Minute
)

// A sender is how one namespace has lately fared with one credential, at a host that is limiting.
type sender struct {
	rejectedUntil, acceptedUntil time.Time
}

// A streak counts rejections in a row.
type streak struct {
	rejections   int
	began, until time.Time // they are forgotten at the latter
}

func (hs *Hosts) streak(key uint64) streak {
	s, _ := hs.streaks.Get(key)
	if !time.Now().Before(s.until) {
		return streak{began: time.Now()}
	}
	return s
}

// A subject is what a record is about. Some of its fields are empty.
type subject struct {
	host, tenant, repository string
	login                    authn.AuthConfig
	forToken                 bool
}

func (t *Transport) senderKey(h *host) uint64 {
	return maphash.Comparable(t.Hosts.seed, subject{host: h.name, tenant: t.Tenant, login: *t.Login})
}

func (t *Transport) repositoryKey(h *host, req *http.Request) uint64 {
	return maphash.Comparable(t.Hosts.seed, subject{h.name, t.Tenant, "/" + t.Repository, *t.Login, verdict.IsForToken(req)})
}

func (t *Transport) loginKey(h *host, forToken bool) uint64 {
	return maphash.Comparable(t.Hosts.seed, subject{host: h.name, login: *t.Login, forToken: forToken})
}

// mustPace reports whether a request is likely to be turned away. While a host is limiting, that is so if:
//
//   - its call has been turned away or paced already;
//   - its sender has been turned away in this repository;
//   - rejections have just begun in several repositories, and in one of them for this sender;
//   - they have, for several tenants, and the host is not known to accept this sender, which has
//     the credential of one of them or is part of a burst that has filled the window.
//
// So a failing repository or a limited credential slows no other. A request that is alone is never paced.
func (t *Transport) mustPace(h *host, req *http.Request, inBurst bool) bool {
	if h.requests.Load() == 1 {
		return false
	}
	l := h.load()
	if !l.limiting || t.underWay.Load() {
		return l.limiting
	}
	if t.Hosts.streak(t.repositoryKey(h, req)).rejections > 0 {
		return true
	}
	s, _ := t.Hosts.senders.Get(t.senderKey(h))
	now, login := time.Now(), t.loginKey(h, false)
	isAlike := l.forSeveral && (inBurst || slices.Contains(l.logins[:], login))
	return l.widely && (now.Before(s.rejectedUntil) || (isAlike && !now.Before(s.acceptedUntil)))
}

// servedAt returns when the host last accepted a paced request. If it turns all of this credential's away,
// for tokens or for the rest, what it has accepted since does not count: another credential may do better.
func (t *Transport) servedAt(h *host) time.Time {
	at := h.load().servedAt
	for _, forToken := range []bool{false, true} {
		if s := t.Hosts.streak(t.loginKey(h, forToken)); s.rejections >= loginStreak && s.began.Before(at) {
			at = s.began
		}
	}
	return at
}

// note records what has become of a request that was sent at the given time.
func (t *Transport) note(h *host, req *http.Request, entry ticket, sent time.Time, resp *http.Response, err error) {
	switch fault := verdict.FaultOf(err); {
	case err != nil && req.Context().Err() != nil: // the caller's deadline says nothing about the host
	case verdict.Of(resp, err).Retry, fault.Kind == netfault.Unreachable:
		r := rejection{
			fault: fault.Kind, tenant: t.Tenant, repository: t.Repository, login: t.loginKey(h, false),
			until: time.Now().Add(min(After(resp), MaxPause) + limitLife),
		}
		if resp != nil {
			r.status = resp.StatusCode
		}
		t.noteRejection(h, req, entry.paced, r)
	case err == nil:
		succeeded, took := resp.StatusCode < http.StatusBadRequest, time.Since(sent)
		if !succeeded || (!verdict.IsForToken(req) && !verdict.ReadsManifest(req)) {
			took = 0
		}
		isLimiting := h.accept(acceptance{entry, guard.FoundNoIdleConnection(resp), verdict.IsForToken(req), took})
		if (isLimiting || entry.paced) && resp.StatusCode != http.StatusUnauthorized { // a challenge says nothing about the credential
			t.noteAcceptance(h, req)
		}
	}
}

func (t *Transport) noteRejection(h *host, req *http.Request, paced bool, r rejection) {
	t.underWay.Store(true)
	charge := bounded.Charge{Owner: t.Tenant}
	lengthen := func(key uint64) (before int) {
		s := t.Hosts.streak(key)
		t.Hosts.streaks.Put(key, streak{s.rejections + 1, s.began, time.Now().Add(recordLife)}, charge)
		return s.rejections
	}
	if forToken := verdict.IsForToken(req); paced && lengthen(t.loginKey(h, forToken)) == 0 {
		t.Hosts.streaks.Evict(t.loginKey(h, !forToken)) // the host turns away some of each kind, as it does at a limit
	}
	before := lengthen(t.repositoryKey(h, req))
	if before == 0 {
		t.Hosts.senders.Put(t.senderKey(h), sender{rejectedUntil: r.until}, charge)
	}
	h.reject(r, paced && before < repositoryStreak, before == 0)
}

func (t *Transport) noteAcceptance(h *host, req *http.Request) {
	t.Hosts.streaks.Evict(t.loginKey(h, verdict.IsForToken(req)))
	t.Hosts.streaks.Evict(t.repositoryKey(h, req))
	s, _ := t.Hosts.senders.Get(t.senderKey(h))
	s.acceptedUntil = time.Now().Add(recordLife)
	t.Hosts.senders.Put(t.senderKey(h), s, bounded.Charge{Owner: t.Tenant})
}
