package gencloud

import (
	"fmt"
	"net/http"
	"strings"
	"time"
)

// A Step is the purpose of a request, as "service" or "service/operation". It is the
// same whichever of the service's hosts a client chooses.
type Step string

// Service returns the step that stands for all the operations of the service.
func (s Step) Service() Step {
	service, _, _ := strings.Cut(string(s), "/")
	return Step(service)
}

// Metadata is the service at a cloud's metadata address.
const Metadata Step = "metadata"

// A Kind is a way for a request to go wrong.
type Kind string

// The kinds of Fault.
const (
	Status      Kind = "status"
	Refused     Kind = "refused connection"
	Reset       Kind = "reset"
	Closed      Kind = "closed without an answer"
	CutShort    Kind = "body cut short"
	SlowConnect Kind = "slow connection"
	SlowAnswer  Kind = "slow answer"
)

// A Fault is what happens to the first requests of a step.
type Fault struct {
	Step Step
	Kind Kind
	// Times is how many requests are affected. Zero means all.
	Times int
	// Delay is for SlowConnect and SlowAnswer.
	Delay time.Duration

	response response
	// proxied leaves out the metadata server's own headers, as a proxy before it would.
	proxied bool
}

// A response is what a Fault of the kind Status answers.
type response struct {
	status           int
	retryAfter, body string
}

// Status returns the status of the response, or 0 for a fault of another kind.
func (f Fault) Status() int { return f.response.status }

func (f Fault) String() string {
	text := fmt.Sprintf("%s: %s", f.Step, f.Kind)
	if f.Kind == Status {
		text += fmt.Sprintf(" %+v, proxied %t", f.response, f.proxied)
	} else if f.Delay > 0 {
		text += " of " + f.Delay.String()
	}
	if f.Times == 0 {
		return text + ", always"
	}
	return fmt.Sprintf("%s, %d times", text, f.Times)
}

// Faults generates one or two faults at the given steps, which must not be empty.
func (m *Machine) Faults(steps []Step) []Fault {
	faults := make([]Fault, pick(m, 1, 1, 2))
	for i := range faults {
		f := Fault{
			Step:  pick(m, steps...),
			Kind:  pick(m, Status, Status, Status, Status, Refused, Reset, Closed, CutShort, SlowConnect, SlowAnswer, SlowAnswer),
			Times: pick(m, 1, 1, 1, 1, 2, 2, 3, 5, 0),
		}
		if m.chance(30) {
			f.Step = f.Step.Service()
		}
		switch f.Kind {
		case Status:
			f.response, f.proxied = pick(m, m.refusals(f.Step)...), m.chance(15)
			if m.chance(60) {
				f.response = response{status: pick(m, 400, 401, 403, 404, 405, 408, 410, 429, 500, 500, 502, 503, 503, 504), body: pick(m, "", "upstream error")}
			}
		case SlowConnect, SlowAnswer:
			f.Delay = time.Duration(pick(m, 200, 400, 900, 1800, 3300, 4700, 7000, 12_000, 3_600_000)) * time.Millisecond
		default:
		}
		faults[i] = f
	}
	return faults
}

// Throttle generates a fault that throttles every request of one of the steps.
func (m *Machine) Throttle(steps []Step) Fault {
	f := Fault{Step: pick(m, steps...), Kind: Status, response: response{status: http.StatusTooManyRequests}}
	if m.chance(50) {
		f.response = m.refusals(f.Step)[0] // The first is the service's own way to throttle.
	}
	f.response.retryAfter = pick(m, "", "", "1", "7", "120")
	return f
}
