package retry_test

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

var schedule = retry.Schedule{time.Second, 2 * time.Second}

type nobody struct{}

func (nobody) Observe(keychain.Event) {}

// over returns the layer of a call that is alone.
func over(next http.RoundTripper) *retry.Transport {
	return &retry.Transport{Next: next, Hosts: retry.NewHosts(), Schedule: schedule, Outage: new(retry.Outage), Login: new(authn.AuthConfig), Observer: nobody{}}
}

// send returns the status, or zero and the error.
func send(ctx context.Context, t *testing.T, layer *retry.Transport, method string, body io.Reader) (int, error) {
	req, err := http.NewRequestWithContext(ctx, method, "https://reg.example/v2/app/manifests/v1", body)
	rig.NoError(t, err)
	resp, err := layer.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func TestWhatIsRepeated(t *testing.T) {
	status := func(status int, header ...string) memhttp.Responder { return memhttp.Respond(status, "", header...) }
	lost := func(fault netfault.Fault) memhttp.Responder {
		return memhttp.Fail(&verdict.Failure{Verdict: verdict.Verdict{Next: verdict.NextHost, Retry: fault.Passing}, Fault: &fault})
	}
	cutOff := func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))}, nil
	}
	type faults = []memhttp.Responder
	for name, tt := range map[string]struct {
		method   string
		body     io.Reader
		deadline time.Duration // the default is an hour
		faults   faults        // after these, the status is 200

		status, requests int
		waited           time.Duration // before jitter, which adds up to a tenth
	}{
		"a success":                     {status: 200, requests: 1},
		"a refusal":                     {faults: faults{status(401)}, status: 401, requests: 1},
		"passing faults":                {faults: faults{status(503), lost(netfault.Fault{Passing: true})}, status: 200, requests: 3, waited: 3 * time.Second},
		"a manifest that is cut off":    {faults: faults{cutOff}, status: 200, requests: 2, waited: time.Second},
		"a fault that lasts":            {faults: faults{status(503), status(408), status(502)}, status: 502, requests: 3, waited: 3 * time.Second},
		"a bad certificate":             {faults: faults{lost(netfault.Fault{Kind: netfault.Untrusted})}, requests: 1},
		"Retry-After":                   {faults: faults{status(429, "Retry-After", "20")}, status: 200, requests: 2, waited: 20 * time.Second},
		"Retry-After past the deadline": {deadline: 10 * time.Second, faults: faults{status(429, "Retry-After", "20")}, status: 429, requests: 1},
		"little time shortens a wait":   {deadline: 1200 * time.Millisecond, faults: faults{status(503), status(503)}, status: 503, requests: 2, waited: 600 * time.Millisecond},
		"a write":                       {method: "PUT", body: strings.NewReader("a"), faults: faults{status(503)}, status: 200, requests: 2, waited: time.Second},
		"a body that can be read once":  {method: "PUT", body: io.MultiReader(), faults: faults{status(503)}, status: 503, requests: 1},
		"a commit that took effect":     {method: "PUT", faults: faults{status(504), status(404)}, status: 504, requests: 2, waited: time.Second},
		"a chunk that may have arrived": {method: "PATCH", faults: faults{lost(netfault.Fault{Passing: true})}, requests: 1},
		"a chunk that was never sent":   {method: "PATCH", faults: faults{lost(netfault.Fault{Passing: true, Unsent: true})}, status: 200, requests: 2, waited: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var rules []memhttp.Rule
				for _, fault := range tt.faults {
					rules = append(rules, memhttp.Once(``, fault))
				}
				next, began := memhttp.New(append(rules, memhttp.On(``, memhttp.Manifest))...), time.Now()
				got, _ := send(rig.Within(t, cmp.Or(tt.deadline, time.Hour)), t, over(next), tt.method, tt.body)
				rig.Equal(t, "the status and the number of requests", []int{got, len(next.Take())}, []int{tt.status, tt.requests})
				if waited := time.Since(began); waited < tt.waited || waited > tt.waited*11/10 {
					t.Errorf("it waited %s on the fake clock, want %s", waited, tt.waited)
				}
			})
		})
	}
}

func TestOneCallWaitsOutAnOutageOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		next := memhttp.New()
		layer := over(next)
		var requests []int
		for _, status := range []int{503, 503, 429} {
			next.Prepend(memhttp.On(``, memhttp.Respond(status, "")))
			_, err := send(t.Context(), t, layer, "GET", nil)
			rig.NoError(t, err)
			requests = append(requests, len(next.Take()))
		}
		rig.Equal(t, "requests for a fault, the same again, and another", requests, []int{3, 1, 3})
	})
}

func TestCancellationEndsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Minute, cancel)
		next, began := memhttp.New(memhttp.On(``, memhttp.Respond(429, "", "Retry-After", "3600"))), time.Now()
		_, err := send(ctx, t, over(next), "GET", nil)
		rig.Error(t, err, keychain.Canceled)
		rig.Equal(t, "time on the fake clock", time.Since(began), time.Minute)
	})
}
