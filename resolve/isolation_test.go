package resolve_test

import (
	"crypto/x509"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
)

func TestHungRegistryHoldsUpNoOther(t *testing.T) {
	for _, hung := range []int{4, 40} {
		simulate(t, fmt.Sprint(hung, " images before it"), func(t *testing.T, s *simulation) {
			s.Prepend(memhttp.On(`hung.example`, memhttp.Hang))
			var images []string
			for i := range hung {
				images = append(images, fmt.Sprintf("hung.example/app%d:v1", i))
			}
			results := s.resolver(goodLogin).DigestAll(rig.Within(t, 10*time.Second), append(images, image))
			rig.NoError(t, results[hung].Err)
			rig.Equal(t, "the digest", results[hung].Image.Digest, memhttp.Digest)
			for _, result := range results[:hung] {
				rig.Equal(t, "transient", keychain.Transient(result.Err), true)
			}
		})
	}
}

func TestTLSFailureOfOneTenantSparesAnother(t *testing.T) {
	untrusted := memhttp.After(500*time.Millisecond, memhttp.Fail(x509.UnknownAuthorityError{}))
	for name, failing := range map[string]string{"its first request": ` none`, "its token request": `/token basic:other`, "its last request": `bearer:other`} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			s.Prepend(memhttp.Once(failing, untrusted), memhttp.On(`bearer:good`, memhttp.After(time.Second, memhttp.Manifest)))
			first := s.resolver(otherLogin)
			failed := make(chan error, 1)
			go func() {
				_, err := first.Digest(t.Context(), image)
				failed <- err
			}()
			synctest.Wait()
			rig.Resolves(t, first.For(s.workload("b", goodLogin)), image, memhttp.Digest)
			rig.Error(t, <-failed, keychain.TLSFailure)
		})
	}
}
