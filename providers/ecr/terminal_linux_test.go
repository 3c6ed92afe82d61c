package ecr_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
)

// askForCode makes the default profile's credential_process ask for the code 123456, as aws-vault does.
func (l *laptop) askForCode() {
	keys := strings.Replace(l.keysJSON(), "{", fmt.Sprintf(`{"Expiration": %q, `, time.Now().Add(time.Hour).Format(time.RFC3339)), 1)
	l.config("[default]\ncredential_process = %s\n", rig.Script(l.t, l.Network, "keys", `printf 'code for the vault: ' >&2; read -r code; [ "$code" = 123456 ] && echo '`+keys+`'`))
}

func TestOnATerminal(t *testing.T) {
	for name, tt := range map[string]struct {
		setUp     func(*laptop)
		prompt    string
		principal string
		wrongCode keychain.Reason
	}{
		"credential_process": {(*laptop).askForCode, "code for the vault: ", user, keychain.ProviderUnavailable},
		"mfa_serial":         {(*laptop).needMFA, "MFA code for arn:aws:iam::111122223333:mfa/dev: ", assumedRole, keychain.ProviderDenied},
	} {
		newAsking := func(t *testing.T, terminal bool) (*laptop, keychain.Provider) {
			l := newLaptop(t)
			tt.setUp(l)
			l.opts.Terminal = terminal
			return l, provider(l.Network, l.opts)
		}
		t.Run(name+" asks once for all regions", func(t *testing.T) {
			if term := rig.OnTerminal(t, func() {
				l, own := newAsking(t, true)
				for i, host := range manyHosts {
					req := rig.Request(host + "/app")
					req.Refused = i > 2
					result, err := own.Fetch(rig.Within(t, 20*time.Second), req)
					rig.NoError(t, err)
					rig.Equal(t, "the principal", l.aws.Principal(result.Credentials[0].Config.Password), tt.principal)
				}
			}); term != nil {
				term.Answer(tt.prompt, "123456")
				rig.Equal(t, "prompts", strings.Count(term.Wait(), tt.prompt), 1)
			}
		})
		t.Run(name+" gets a wrong code", func(t *testing.T) {
			if term := rig.OnTerminal(t, func() {
				_, own := newAsking(t, true)
				_, err := own.Fetch(t.Context(), rig.Request(oregon+"/app"))
				rig.Error(t, err, tt.wrongCode)
				rig.Equal(t, "the code is in the error", strings.Contains(err.Error(), "987654"), false)
			}); term != nil {
				term.Answer(tt.prompt, "987654")
				term.Wait()
			}
		})
		t.Run(name+" keeps the deadline", func(t *testing.T) {
			if term := rig.OnTerminal(t, func() {
				_, own := newAsking(t, true)
				_, err := own.Fetch(rig.Within(t, 300*time.Millisecond), rig.Request(oregon+"/app"))
				rig.Error(t, err, keychain.ProviderTimeout, "no answer in time")
			}); term != nil {
				term.Wait()
			}
		})
		t.Run(name+" shows nothing by default", func(t *testing.T) {
			if term := rig.OnTerminal(t, func() {
				_, own := newAsking(t, false)
				_, err := own.Fetch(t.Context(), rig.Request(oregon+"/app"))
				rig.Equal(t, "it fails", err != nil, true)
			}); term != nil {
				rig.Equal(t, "a prompt was shown", strings.Contains(term.Wait(), tt.prompt), false)
			}
		})
	}
}
