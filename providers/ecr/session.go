package ecr

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/keychain"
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
	return session{id: id, keys: keys, home: f.config.Region}, nil
}

// ownSession returns the process's own keys.
func (f *fetch) ownSession(ctx context.Context) (session, error) {
	id, err := f.ownIdentity()
	if err != nil {
		return session{}, err
	}
	s, err := f.sharedSession(ctx, id)
	if _, absent := errs.AsType[*cloud.Absent](err); absent && f.badFile != nil {
		return session{}, f.badFile
	}
	return s, err
}

// sharedSession is open for an identity of the process itself, with the outcome
// shared between regions. Tenants choose the regions, so a burst of new ones must
// stay within the rate limits of STS and IMDS. Sharing also keeps two fetches from
// prompting at once, or from spending the same refresh token.
func (f *fetch) sharedSession(ctx context.Context, id identity) (session, error) {
	if e := f.mismatch(id.name, id.partition); e != nil {
		return session{}, e // this failure must not reach the fetches for other partitions
	}
	req, key := f.req, id.name
	switch {
	case id.prompts:
		req.Refused = false // a registry's refusal is no reason to ask the user again
	case id.usesSTS:
		key += " in " + f.stsRegion() // one region's STS may fail where another's works
	}
	reading, err := f.sessions.Get(ctx, req, func(*session) (keychain.Reading[*session], error) {
		s, err := f.open(ctx, id)
		return keychain.Reading[*session]{Value: &s, Until: s.reusableUntil()}, err
	}, key)
	if _, absent := errs.AsType[*cloud.Absent](err); absent {
		return session{}, err
	}
	if err != nil {
		return session{}, cloud.Foreign(ctx.Err(), id.name, err)
	}
	f.config.Region = reading.Value.home
	return *reading.Value, nil
}

// reusableUntil returns when other fetches stop using a session that has just been
// opened. Keys that the user was asked for are kept for nearly all their life.
func (s session) reusableUntil() time.Time {
	soon := time.Now().Add(sharedFor)
	if late := s.keys.Expires.Add(-expiryMargin); s.id.prompts && late.After(soon) {
		return late
	}
	return soon
}
