package differential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ctxchain/ctxchain/internal/test/differential/gencloud"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

// fetchTimeout is the chain's default Timeout. The vendor's SDK gets as long.
const fetchTimeout = 30 * time.Second

// A cloudComparison gives the same machine to a vendor's SDK and to one of our providers.
type cloudComparison struct {
	generate func(*rand.Rand) *gencloud.Machine
	// vendor gets a login for the registry at host, and sends everything through transport.
	vendor func(ctx context.Context, transport http.RoundTripper, host string) (authn.AuthConfig, error)
	// vendorLimits are those of the transport that the SDK has for its metadata server.
	vendorLimits gencloud.Limits
	// vendorClock is how far the SDK's clock is ahead of the fakes'.
	vendorClock time.Duration
	provider    func(http.RoundTripper) keychain.Provider
	differences []difference
}

// A difference is a case in which we mean not to do as the SDK does. The cloud's
// page under docs states each one.
type difference struct {
	name    string
	applies func(cloudCase) bool
}

// A cloudCase is what became of one machine with one set of faults.
type cloudCase struct {
	machine *gencloud.Machine
	faults  []gencloud.Fault
	// healthy is what the SDK got with no fault.
	healthy, vendor, ours signIn
}

// A signIn is how one side's attempt to get a login went.
type signIn struct {
	// principal is whom the registry let in. It is empty if err is set.
	principal string
	err       error
	took      time.Duration
	wire      *gencloud.Wire
}

func (s signIn) sameIdentity(other signIn) bool {
	return s.principal == other.principal && slices.Equal(s.wire.Roles(), other.wire.Roles())
}

func (s signIn) calls(step gencloud.Step) int {
	return len(slices.DeleteFunc(s.wire.Steps(), func(other gencloud.Step) bool { return other != step }))
}

// says reports whether the attempt failed with an error that has this text.
func (s signIn) says(text string) bool { return s.err != nil && strings.Contains(s.err.Error(), text) }

func (s signIn) String() string {
	if s.err != nil {
		return fmt.Sprintf("fails after %v: %v\n%v", s.took, s.err, s.wire)
	}
	return fmt.Sprintf("is %s after %v %v\n%v", s.principal, s.took, s.wire.Roles(), s.wire)
}

func (c cloudCase) String() string {
	return fmt.Sprintf("the machine:\n%v\nthe faults: %q\nthe SDK %v\nctxchain %v", c.machine, c.faults, c.vendor, c.ours)
}

// A cloudTally counts what the cases of one test showed.
type cloudTally struct {
	machines, healthy, faulted, throttled int
	differences                           map[string]int
	failed                                []int
	reports                               []string
}

// check compares the two sides on each generated machine: with no fault, with
// passing faults, and with a throttled endpoint.
func (cc cloudComparison) check(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the generated programs need a POSIX shell")
	}
	tally := cloudTally{differences: map[string]int{}}
	for n, random := range cases(*numCases / 6) {
		tally.machines++
		if problem := cc.checkMachine(t, random, &tally); problem != "" {
			tally.failed = append(tally.failed, n)
			tally.reports = append(tally.reports, fmt.Sprintf("seed %d, case %d: %s\nto run it alone: %s", *seed, n, problem, rerun(t, n)))
		}
	}

	// Failures are reported last, because synctest.Test stops a test that has failed.
	for _, report := range tally.reports[:min(len(tally.reports), maxExplained)] {
		t.Error(report)
	}
	if len(tally.failed) > maxExplained {
		t.Errorf("these cases fail too: %v", tally.failed[maxExplained:])
	}
	t.Logf("seed %d, %d machines: the SDK gets a login on %d, and %d times in spite of faults; %d are throttled; ctxchain is wrong on %d; intended differences: %v",
		*seed, tally.machines, tally.healthy, tally.faulted, tally.throttled, len(tally.failed), tally.differences)
	var excused int
	for _, count := range tally.differences {
		excused += count
	}
	// A small sample may fall short by chance.
	if enough := tally.machines / 3; tally.machines >= 100 && (min(tally.healthy, tally.faulted, tally.throttled) < enough || excused > enough) {
		t.Error("too few cases demand anything of ctxchain, so the test shows too little")
	}
}

// checkMachine returns the first problem on a new machine, or "".
func (cc cloudComparison) checkMachine(t *testing.T, random *rand.Rand, tally *cloudTally) string {
	m := cc.generate(random)
	defer m.Close()
	m.Registry.Push("team/app:v1")
	healthy := cc.askVendor(t, m, nil)
	if *onlyCase >= 0 {
		t.Logf("the machine:\n%v\nwith no fault, the SDK %v", m, healthy)
	}
	if healthy.err != nil {
		return ""
	}
	tally.healthy++
	c := cloudCase{machine: m, healthy: healthy, vendor: healthy, ours: cc.askOurs(t, m, nil, 1)}
	if !c.ours.sameIdentity(healthy) {
		return cc.judge(c, tally)
	}
	steps := healthy.wire.Steps()
	if len(steps) == 0 {
		return ""
	}
	for range 3 {
		c.faults = m.Faults(steps)
		if problem := cc.checkFaults(t, c, tally); problem != "" {
			return problem
		}
	}
	tally.throttled++
	c.faults = []gencloud.Fault{m.Throttle(steps)}
	return cc.checkThrottle(t, c)
}

// reruns is how often a case is run when the jitter of retries may have decided it.
const reruns = 8

func (cc cloudComparison) checkFaults(t *testing.T, c cloudCase, tally *cloudTally) string {
	for run := range reruns {
		if c.vendor = cc.askVendor(t, c.machine, c.faults); c.vendor.err != nil {
			return ""
		}
		if run == 0 {
			tally.faulted++
		}
		c.ours = cc.askOurs(t, c.machine, c.faults, 1)
		if *onlyCase >= 0 {
			t.Logf("with the faults %q, the SDK %v\nctxchain %v", c.faults, c.vendor, c.ours)
		}
		if c.ours.sameIdentity(c.vendor) {
			return ""
		}
		if c.ours.took < fetchTimeout { // Only running out of time can be bad luck.
			break
		}
	}
	return cc.judge(c, tally)
}

// judge returns the problem with a case in which the two sides differ, or "" if that is intended.
func (cc cloudComparison) judge(c cloudCase, tally *cloudTally) string {
	for _, d := range cc.differences {
		if d.applies(c) {
			tally.differences[d.name]++
			return ""
		}
	}
	if c.ours.err != nil {
		return fmt.Sprintf("only the SDK gets a login\n%v", c)
	}
	return fmt.Sprintf("the identities differ\n%v", c)
}

// checkThrottle lets several lookups at once make as many calls as one use of the SDK.
func (cc cloudComparison) checkThrottle(t *testing.T, c cloudCase) string {
	step := c.faults[0].Step
	c.ours = cc.askOurs(t, c.machine, c.faults, 5)
	for range 4 * reruns { // Jitter decides how many of the SDK's retries fit into the time.
		if c.vendor = cc.askVendor(t, c.machine, c.faults); c.ours.calls(step) <= c.vendor.calls(step) {
			return ""
		}
	}
	return fmt.Sprintf("a throttled endpoint gets %d calls from ctxchain, and %d from the SDK\n%v", c.ours.calls(step), c.vendor.calls(step), c)
}

func (cc cloudComparison) askVendor(t *testing.T, m *gencloud.Machine, faults []gencloud.Fault) signIn {
	return signInAt(t, m, faults, cc.vendorLimits, cc.vendorClock, func(wire http.RoundTripper) (authn.AuthConfig, error) {
		ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
		defer cancel()
		login, err := cc.vendor(ctx, wire, m.Host)
		return login, cmp.Or(err, ctx.Err()) // Parts of the SDKs ignore ctx.
	})
}

// askOurs makes lookups at once on a new chain, and returns how the first went.
func (cc cloudComparison) askOurs(t *testing.T, m *gencloud.Machine, faults []gencloud.Fault, lookups int) signIn {
	return signInAt(t, m, faults, gencloud.Limits{}, 0, func(wire http.RoundTripper) (authn.AuthConfig, error) {
		chain := keychain.New(keychain.Options{}, cc.provider(wire))
		defer chain.Close()
		logins, errs := make([]authn.AuthConfig, lookups), make([]error, lookups)
		var all sync.WaitGroup
		for i := range lookups {
			all.Go(func() {
				errs[i] = chain.Try(context.Background(), reference(m.Host+"/team/app").Context(), func(_ context.Context, c keychain.Credential) error {
					if c.Anonymous() {
						return keychain.Refused(errors.New("the image is private"))
					}
					logins[i] = *c.Config
					return nil
				})
			})
		}
		all.Wait()
		return logins[0], errs[0]
	})
}

// signInAt gets a login on the fake clock, and then tries it at the machine's registry.
func signInAt(t *testing.T, m *gencloud.Machine, faults []gencloud.Fault, limits gencloud.Limits, ahead time.Duration,
	getLogin func(http.RoundTripper) (authn.AuthConfig, error),
) (s signIn) {
	m.LogInAgain()
	var login authn.AuthConfig
	start := time.Now().Add(ahead)
	stuck := onFakeClock(t, func() {
		time.Sleep(time.Until(start)) // The fakes' tokens and certificates go by the real clock.
		s.wire = m.Wire(faults, limits)
		login, s.err = getLogin(s.wire)
		s.took = time.Since(start)
	})
	if s.err = cmp.Or(stuck, s.err); s.err != nil {
		return s
	}
	principal := m.Principal(cmp.Or(login.Password, login.IdentityToken))
	m.Registry.Allow(principal, "*", keychaintest.CanPull)
	_, s.err = remote.Head(reference(m.Host+"/team/app:v1"), remote.WithAuth(authn.FromConfig(login)), remote.WithTransport(m.Transport()))
	if s.err == nil {
		s.principal = principal
	}
	return s
}
