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
// half, while the earlier still wait. The first to end decides.
func sendOverlapping(client *cloud.Client, req *http.Request) cloud.Answer {
	var tries sync.WaitGroup
	defer tries.Wait()
	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()

	answers := make(chan cloud.Answer, 1+metadataRetries)
	next := time.NewTimer(metadataTry / 2)
	defer next.Stop()
	for sent := 1; ; sent++ {
		tries.Go(func() {
			answers <- client.SendWithin(req.WithContext(ctx), cloud.Limits{Connect: metadataConnect, Total: metadataTry})
		})
		if sent > metadataRetries {
			next.Stop()
		}
		select {
		case a := <-answers:
			a.Final = a.Final || a.Silent()
			return a
		case <-next.C:
			next.Reset(metadataTry / 2 / metadataRetries)
		}
	}
}
