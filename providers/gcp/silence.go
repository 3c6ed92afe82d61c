package gcp

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// metadataRetries is how often Google's client repeats a request.
const metadataRetries = 5

// sendOverlapping is for a server that has never answered. Google's client would wait
// out each of its tries, and so take half a minute to say that the server hangs. This
// makes as many tries within the time of one: the later ones go out during its second
// half, while the earlier still wait. The first try decides, unless a later one
// succeeds before it ends. A later one that fails ends the series, and is the answer
// if the first gets none, so that Google's client goes on with its own retries.
func sendOverlapping(client *cloud.Client, req *http.Request) cloud.Answer {
	var tries sync.WaitGroup
	defer tries.Wait()
	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()

	first, later := make(chan cloud.Answer, 1), make(chan cloud.Answer, metadataRetries)
	try := func(answers chan<- cloud.Answer) {
		tries.Go(func() {
			answers <- client.SendWithin(req.WithContext(ctx), cloud.Limits{Connect: metadataConnect, Total: metadataTry})
		})
	}
	try(first)
	next := time.NewTimer(metadataTry / 2)
	defer next.Stop()
	var failed cloud.Answer
	for retries := 0; ; {
		select {
		case a := <-first:
			if a.Silent() && failed.Made() {
				a = failed
			}
			a.Final = a.Final || a.Silent()
			return a
		case a := <-later:
			if a.OK() {
				return a
			}
			failed = a
			next.Stop()
		case <-next.C:
			try(later)
			if retries++; retries < metadataRetries {
				next.Reset(metadataTry / 2 / metadataRetries)
			}
		}
	}
}
