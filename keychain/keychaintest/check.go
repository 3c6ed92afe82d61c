package keychaintest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/keychain"
)

const (
	fetchTimeout = 10 * time.Second // the deadline of a Fetch that is meant to finish
	cancelGrace  = 2 * time.Second  // how long Fetch may take to return after its deadline
)

// CheckProvider calls p with the requests, and returns an error that lists each
// way in which p breaks the contract of keychain.Provider. At least one request
// must match p. Run it under the race detector: once with the provider's source
// working, once with it failing, and once with it hung.
//
// It checks that:
//   - Match gives the same result each time;
//   - Fetch returns when ctx ends, can be called concurrently and does not panic;
//   - a failure is a *keychain.Error with a Reason, and has the same text each time;
//   - each credential has a Source that is unique and the same each time;
//   - requests with the same Scope get the same Sources;
//   - no secret appears in a Source, note, Version or error.
func CheckProvider(p keychain.Provider, requests ...keychain.Request) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("Name or Match panics: %v", r) //nolint:staticcheck // they are the methods' names
		}
	}()
	var problems []error
	if p.Name() == "" {
		problems = append(problems, errors.New("the name is empty"))
	}
	type scopeKey struct{ key, workload string }
	sourcesByScope := map[scopeKey][]string{}
	for _, req := range requests {
		report := func(format string, args ...any) {
			problems = append(problems, fmt.Errorf("%s: %s", req.Target, fmt.Sprintf(format, args...)))
		}
		scope, ok := p.Match(req)
		if again, okAgain := p.Match(req); again != scope || okAgain != ok {
			report("Match gives another answer the second time")
		}
		if !ok {
			continue
		}
		key := scopeKey{key: scope.Key}
		if !scope.Shared {
			key.workload = "for " + req.Workload.Key()
		}
		sources := checkFetch(p, req, report)
		if earlier, seen := sourcesByScope[key]; seen && !slices.Equal(earlier, sources) {
			report("its Scope is that of an earlier request, which got %q where this gets %q", earlier, sources)
		}
		sourcesByScope[key] = sources
	}
	if len(sourcesByScope) == 0 {
		problems = append(problems, errors.New("none of the requests is matched"))
	}
	return errors.Join(problems...)
}

// A fetchOutcome is how one call to Fetch ended.
type fetchOutcome struct {
	keychain.Result
	err       error
	violation string // set if Fetch panicked or did not return in time
}

// startFetch runs Fetch in a goroutine with a deadline, and returns a function
// that waits for it.
func startFetch(p keychain.Provider, req keychain.Request, timeout time.Duration) func() fetchOutcome {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	done := make(chan fetchOutcome, 1)
	go func() {
		defer func() {
			if r := recover(); r != nil {
				done <- fetchOutcome{violation: fmt.Sprintf("Fetch panics: %v", r)}
			}
		}()
		result, err := p.Fetch(ctx, req)
		done <- fetchOutcome{Result: result, err: err}
	}()
	overdue := time.After(timeout + cancelGrace)
	return func() fetchOutcome {
		defer cancel()
		select {
		case f := <-done:
			return f
		case <-overdue:
			return fetchOutcome{violation: "Fetch does not return when ctx ends"}
		}
	}
}

// checkFetch calls Fetch with deadlines that are too short, then twice at once,
// then with Previous set if the result has a MaxAge. It reports each problem, and
// returns the Sources of the credentials.
func checkFetch(p keychain.Provider, req keychain.Request, report func(string, ...any)) []string {
	for _, timeout := range []time.Duration{0, 50 * time.Millisecond} {
		if f := startFetch(p, req, timeout)(); f.violation != "" {
			report("%s", f.violation)
			return nil
		}
	}
	waitFirst, waitSecond := startFetch(p, req, fetchTimeout), startFetch(p, req, fetchTimeout)
	first, second := waitFirst(), waitSecond()
	for _, problem := range first.problems() {
		report("%s", problem)
	}
	switch {
	case first.err != nil && second.err != nil && first.err.Error() != second.err.Error():
		report("the text of its error changes: %q, then %q", first.err, second.err)
	case first.err == nil && second.err == nil && !slices.Equal(first.sources(), second.sources()):
		report("its Sources change: %q, then %q", first.sources(), second.sources())
	case first.err == nil && first.MaxAge > 0:
		req.Previous = first.Result
		if again := startFetch(p, req, fetchTimeout)(); again.err != nil || !slices.Equal(first.sources(), again.sources()) {
			report("given Previous, it has Sources %q and error %v, where it had %q", again.sources(), again.err, first.sources())
		}
	}
	return first.sources()
}

func (f fetchOutcome) sources() []string {
	sources := make([]string, len(f.Credentials))
	for i, c := range f.Credentials {
		sources[i] = c.Source
	}
	return sources
}

// problems returns what is wrong with this one outcome.
func (f fetchOutcome) problems() (problems []string) {
	add := func(wrong bool, problem string) {
		if wrong {
			problems = append(problems, problem)
		}
	}
	add(f.violation != "", f.violation)
	add(f.MaxAge < 0, "MaxAge is negative")
	texts := slices.Concat(f.sources(), f.Notes, []string{f.Version})
	if f.err != nil {
		failure, ok := errs.AsType[*keychain.Error](f.err)
		add((!ok || failure.Reason == "") && !errors.Is(f.err, context.DeadlineExceeded), "its error is not a *keychain.Error with a Reason")
		add(len(f.Credentials) > 0, "it returns credentials with an error")
		texts = append(texts, f.err.Error())
	}
	secrets := []string{SecretMark}
	for i, c := range f.Credentials {
		add(c.Source == "", "a credential has no Source")
		add(slices.Contains(f.sources()[:i], c.Source), "two credentials have one Source")
		if add(c.Anonymous(), "a credential is anonymous, where finding nothing is an empty Result"); c.Config != nil {
			secrets = append(secrets, c.Config.Password, c.Config.Auth, c.Config.IdentityToken, c.Config.RegistryToken)
		}
	}
	text := strings.Join(texts, "\n")
	// Skip short secrets, which could appear in the text by chance.
	add(slices.ContainsFunc(secrets, func(s string) bool { return len(s) >= 8 && strings.Contains(text, s) }), "a secret is in a Source, note, Version or error")
	return problems
}
