package retry

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

const (
	// leastPace, in requests a second, is what a host gets that turns all away. burst lets a few calls keep their schedules.
	leastPace, burst = 10, 4
	// gain is how many rejections a host at its limit gets for each request that it accepts.
	gain = 0.12
	// memory is how long what the host takes is averaged over, and how long after its last rejection a limit is sought anew.
	memory = 3 * time.Second
)

// A pace seeks the rate of requests that a host takes. At first it doubles with each round trip.
// The more rejections it has met, the smaller are its steps up, until they are gain times a step
// down. The Limiter is safe for concurrent use, and the host's lock guards the rest.
type pace struct {
	*rate.Limiter
	rejections int
	loweredAt  time.Time
	accepted   rate.Limit // a moving average of what the host has taken, as it was at acceptedAt
	acceptedAt time.Time
}

// seed is for the requests that the host has accepted beside the first that it turned away. Half as many is a safe start.
func (p *pace) seed(accepted int, roundTrip time.Duration) {
	if p.rejections == 0 {
		p.SetLimit(p.Limit() + rate.Limit(accepted)*rate.Every(roundTrip)/2)
		p.accepted, p.acceptedAt = p.taken()+rate.Limit(accepted), time.Now()
	}
}

// raise is for a paced request that was accepted.
func (p *pace) raise(roundTrip time.Duration) {
	if time.Since(p.loweredAt) > memory || time.Since(p.acceptedAt) > memory { // the limit is gone, or that was an outage
		p.rejections = 0
	}
	p.accepted, p.acceptedAt = p.taken()+rate.Every(memory), time.Now()
	seeking := rate.Every(roundTrip) / rate.Limit(1+p.rejections/2)
	p.SetLimit(min(p.Limit()+max(seeking, gain*p.stepDown(roundTrip)), firstWindow*rate.Every(roundTrip)))
}

// lower is for one that was turned away. It keeps about what the host has been taking,
// since one that counts for each second turns all away for the rest of that.
func (p *pace) lower(roundTrip time.Duration) {
	p.rejections, p.loweredAt = p.rejections+1, time.Now()
	p.SetLimit(max(p.Limit()-p.stepDown(roundTrip), min(p.Limit(), 0.9*p.taken()), leastPace))
}

// taken returns the rate at which the host has lately accepted paced requests.
func (p *pace) taken() rate.Limit {
	return p.accepted * rate.Limit(math.Exp(-time.Since(p.acceptedAt).Seconds()/memory.Seconds()))
}

// stepDown is one request less in each round trip, or a twentieth of the pace if that is less. It is never negligible.
func (p *pace) stepDown(roundTrip time.Duration) rate.Limit {
	return min(rate.Every(roundTrip), max(p.Limit()/20, leastPace/3.0))
}
