package acr

import (
	"context"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cause"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// How long other fetches reuse the result of a search.
const (
	tokenSharedFor   = 5 * time.Second
	failureSharedFor = time.Second // the chain's shortest backoff
)

// An entraToken is an access token from Entra ID.
type entraToken struct {
	value    string
	expires  time.Time
	identity string
	tenant   string // "" if it is not known
	cloud    string // "" if it is not known
	forARM   bool   // its audience is Azure Resource Manager
}

// A source is one way to get an Entra token.
type source struct {
	name string
	// cloud is set if the settings show that the source has an identity, and in which cloud.
	cloud string
	token func(context.Context, resource) (entraToken, *miss)
}

// A miss is why a source gave no token. It has either a failure or an absence.
type miss struct {
	failure *keychain.Error
	// absent means that the source has no identity. The search goes on.
	absent *cloud.Absent
	// ifAlone is the failure to report in place of absent, if no other source has
	// an identity or a failure.
	ifAlone *keychain.Error
	// unavailable lets the search go on after the failure.
	unavailable bool
	// mayHaveARM means that the source refused this resource, and might give a token for another.
	mayHaveARM bool
}

// A searchResult is a token, or the error that stands for all the sources that were asked.
type searchResult struct {
	token      entraToken
	err        error
	mayHaveARM []string // the names of the sources whose miss had that set
}

// reusableUntil returns when other fetches stop using a result that has just been found.
func (r searchResult) reusableUntil() time.Time {
	if r.err != nil {
		return time.Now().Add(failureSharedFor)
	}
	return time.Now().Add(min(time.Until(r.token.expires)/2, tokenSharedFor))
}

// A searchFunc is search, or a function that shares its results.
type searchFunc func(context.Context, []source, resource) searchResult

// search asks the sources in order, until one gives a token or refuses. Like
// DefaultAzureCredential, it goes on past a source that is unavailable. Unlike it,
// it starts from the first source each time, and waits for no other search.
func search(ctx context.Context, sources []source, res resource) searchResult {
	var (
		result           searchResult
		failure, ifAlone *keychain.Error
		notes            []string
		slow             bool
	)
	for _, s := range sources {
		token, m := s.token(ctx, res)
		if m == nil {
			return searchResult{token: token}
		}
		if m.absent != nil {
			notes, slow = append(notes, m.absent.Note), slow || m.absent.Slow
			if m.ifAlone != nil {
				ifAlone = m.ifAlone
			}
			continue
		}
		if failure = cause.MoreTelling(failure, m.failure); m.mayHaveARM {
			result.mayHaveARM = append(result.mayHaveARM, s.name)
		}
		if !m.unavailable || ctx.Err() != nil {
			break
		}
	}
	switch {
	case failure != nil:
		result.err = failure
	case ifAlone != nil:
		result.err = ifAlone
	default:
		result.err = &cloud.Absent{Note: strings.Join(notes, "; "), Slow: slow}
	}
	return result
}

// brokenSource returns a source that is unavailable because of a wrong setting.
func brokenSource(failure *keychain.Error) source {
	return source{token: func(context.Context, resource) (entraToken, *miss) {
		return entraToken{}, &miss{failure: failure, unavailable: true}
	}}
}

func tokenRequest(res resource) policy.TokenRequestOptions {
	return policy.TokenRequestOptions{Scopes: []string{string(res) + "/.default"}}
}

// retryOptions returns the SDK's own retry settings, given its longest pause
// between tries. It shortens that pause to the time that ctx has left, which makes
// the SDK give up at once on a Retry-After that cannot be waited for.
func retryOptions(ctx context.Context, longestPause time.Duration) policy.RetryOptions {
	if deadline, ok := ctx.Deadline(); ok {
		longestPause = min(longestPause, time.Until(deadline)+time.Second)
	}
	return policy.RetryOptions{MaxRetryDelay: max(longestPause, time.Second)}
}
