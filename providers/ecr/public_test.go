package ecr_test

import (
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/ecr"
)

func TestPublicGivesNoToken(t *testing.T) {
	p := newPod(t, keychaintest.EKSOptions{})
	for _, body := range []string{"", "null", "{}", `{"authorizationData": null}`, `{"authorizationData": [1]}`, `{"authorizationData": "` + keychaintest.SecretMark} {
		p.ECR.SetFault(keychaintest.Fault{Status: 200, Body: body})
		_, err := provider(p.network, ecr.Options{}).Fetch(t.Context(), rig.Request("public.ecr.aws/a/b"))
		rig.Error(t, err, keychain.ProviderUnavailable, "ECR Public", "no usable token")
	}
}
