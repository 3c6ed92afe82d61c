package ecr

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

const (
	// sharedFor is how long fetches for other regions reuse the process's keys.
	sharedFor = 5 * time.Second
	// expiryMargin is how long before their expiry keys are no longer reused.
	expiryMargin = time.Minute
)

// A session is the keys that an identity gave.
type session struct {
	id   identity // without its get, which would keep the fetch alive
	keys aws.Credentials
	// home is the home region, which IMDS may have told along with the keys.
	home string
	// until is when other fetches stop reusing the session.
	until time.Time
}

// A sessionKey is equal for the fetches that may share a session.
type sessionKey struct {
	identity  string
	stsRegion string
}

// open gets the identity's keys, unless it is known that they would be for another
// partition than the registry's.
func (f *fetch) open(ctx context.Context, id identity) (session, error) {
	if e := f.mismatch(id.name, id.partition); e != nil {
		return session{}, e
	}
	keys, err := id.get(ctx)
	if err != nil {
		return session{}, err
	}
	id.get = nil
	s := session{id: id, keys: keys, home: f.config.Region, until: time.Now().Add(sharedFor)}
	if lasting := keys.Expires.Add(-expiryMargin); id.prompts && lasting.After(s.until) {
		s.until = lasting // the user is not asked again for each region
	}
	return s, nil
}

// ownSession returns the process's own keys. Tenants choose the regions, so a burst
// of new ones shares one request to STS or IMDS, and stays within their rate limits.
//
// Its failures are the identity's and concern every region, unless they are
// PartitionMismatch or have TargetCaused set.
func (f *fetch) ownSession(ctx context.Context, refused bool) (session, error) {
	id, err := f.ownIdentity()
	if err != nil {
		return session{}, err
	}
	if e := f.mismatch(id.name, id.partition); e != nil {
		return session{}, e // before the cache, so that no fetch for another partition shares it
	}
	key := sessionKey{identity: id.name}
	if id.usesSTS && !id.exclusive {
		key.stsRegion = f.stsRegion() // one region's STS may fail where another's works
	}
	// When the registry has refused a token, get new keys too, unless that would prompt.
	usable := func(s session) bool { return (!refused || id.prompts) && time.Now().Before(s.until) }

	s, err := f.sessions.Get(ctx, key, usable, func(session) (session, error) { return f.open(ctx, id) })

	if _, absent := errors.AsType[*cloud.Absent](err); absent && f.badFile != nil {
		return session{}, f.badFile
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return session{}, cloud.Foreign(err, id.name, err)
	}
	if err == nil {
		f.config.Region = s.home
	}
	return s, err
}
