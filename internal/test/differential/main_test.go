//go:debug x509usefallbackroots=1

package differential

import (
	"crypto/x509"
	"io"
	"testing"

	"github.com/containerd/log"

	"github.com/ctxchain/ctxchain/internal/test/differential/gennode"
)

func TestMain(m *testing.M) {
	log.L.Logger.SetOutput(io.Discard) // containerd logs every lookup that fails.

	// With the directive above, these are the system's roots on every platform.
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(gennode.PublicRoot())
	x509.SetFallbackRoots(roots)
	m.Run()
}
