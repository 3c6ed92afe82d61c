//go:build !disable_aws

package providers_test

import (
	"fmt"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/providers"
)

func TestTerminalReachesECR(t *testing.T) {
	if term := rig.OnTerminal(t, func() {
		n := rig.Network(t)
		id, secret := n.AWS().Keys("arn:aws:iam::111122223333:user/dev")
		script := rig.Script(t, n, "keys", fmt.Sprintf(`printf 'code: ' >&2; read -r code && echo '{"Version": 1, "AccessKeyId": %q, "SecretAccessKey": %q}'`, id, secret))
		n.WriteFile(".aws/config", []byte("[default]\ncredential_process = "+script+"\n"))
		selected, err := providers.Select(providers.Options{Terminal: true, Transport: n.Transport(), MetadataTransport: n.Transport()}, "ecr")
		rig.NoError(t, err)
		result, err := selected[0].Fetch(t.Context(), rig.Request("111122223333.dkr.ecr.us-west-2.amazonaws.com/app"))
		rig.NoError(t, err)
		rig.Equal(t, "credentials", len(result.Credentials), 1)
	}); term != nil {
		term.Answer("code: ", "123456")
		term.Wait()
	}
}
