package ecr_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

const devRole = "arn:aws:iam::111122223333:role/Dev"

func hostIn(region string) string { return "111122223333.dkr.ecr." + region + ".amazonaws.com" }

var manyHosts = []string{hostIn("us-west-2"), hostIn("us-east-1"), hostIn("eu-west-1"), hostIn("eu-north-1"), hostIn("ap-south-1")}

// principalsAt fetches for all the hosts at once with one new provider, and checks whose each token is.
func (l *laptop) principalsAt(hosts []string, want string) {
	own := provider(l.Network, l.opts)
	var fetches sync.WaitGroup
	for _, host := range hosts {
		fetches.Go(func() {
			result, err := own.Fetch(l.t.Context(), rig.Request(host+"/app"))
			if len(result.Credentials) != 1 || l.aws.Principal(result.Credentials[0].Config.Password) != want {
				l.t.Errorf("no token of %s for %s: %v %v", want, host, result.Notes, err)
			}
		})
	}
	fetches.Wait()
}

// logins are the kinds of login that the SDK renews. Each returns the profile, and the server that renews it.
var logins = map[string]func(l *laptop, expires time.Time) (string, *keychaintest.Server){
	"aws sso login": func(l *laptop, expires time.Time) (string, *keychaintest.Server) {
		return l.aws.SSOLogin("default", devRole, "eu-west-1", expires), l.aws.SSOOIDC
	},
	"aws login": func(l *laptop, expires time.Time) (string, *keychaintest.Server) {
		return l.aws.ConsoleLogin("default", devRole, "eu-west-1", expires), l.aws.SignIn
	},
}

func TestSavedLogins(t *testing.T) {
	for command, logIn := range logins {
		t.Run(command+" is used as it is", func(t *testing.T) {
			l := newLaptop(t)
			profile, renewer := logIn(l, time.Now().Add(time.Hour))
			l.config("%s", profile)
			l.principalsAt(manyHosts, devRole)
			rig.Equal(t, "renewals", renewer.Count(), 0)
		})
		t.Run(command+" is renewed once, and saved", func(t *testing.T) {
			l := newLaptop(t)
			profile, renewer := logIn(l, time.Now().Add(-time.Hour))
			l.config("%s", profile)
			renewer.SetFault(keychaintest.Fault{Status: 503, Times: 1})
			l.principalsAt(manyHosts, devRole)
			l.principalsAt(manyHosts, devRole)
			rig.Equal(t, "requests to renew it, with the retry", renewer.Count(), 2)
		})
		for text, tt := range map[string]struct {
			fault  keychaintest.Fault
			reason keychain.Reason
		}{
			"hint: run " + command + " --profile default": {keychaintest.Fault{Status: 400, Body: `{"error": "invalid_grant"}`}, keychain.ProviderDenied},
			"answered 500":    {keychaintest.Fault{Status: 500}, keychain.ProviderUnavailable},
			"no usable token": {keychaintest.Fault{Status: 200, Body: `{"accessToken": ` + keychaintest.SecretMark}, keychain.ProviderUnavailable},
		} {
			t.Run(command+" cannot be renewed: "+text, func(t *testing.T) {
				l := newLaptop(t)
				profile, renewer := logIn(l, time.Now().Add(-time.Hour))
				l.config("%s", profile)
				renewer.SetFault(tt.fault)
				_, err := provider(l.Network, l.opts).Fetch(t.Context(), rig.Request(oregon+"/app"))
				rig.Error(t, err, tt.reason, text)
			})
		}
		t.Run(command+" is damaged", func(t *testing.T) {
			l := newLaptop(t)
			profile, _ := logIn(l, time.Now().Add(time.Hour))
			l.config("%s", profile)
			files, _ := filepath.Glob(filepath.Join(os.Getenv("HOME"), ".aws", "*", "cache", "*.json"))
			for _, content := range []string{"", "null", "{}", `{"accessToken": "` + keychaintest.SecretMark} {
				rig.NoError(t, os.WriteFile(files[0], []byte(content), 0o600))
				_, err := provider(l.Network, l.opts).Fetch(t.Context(), rig.Request(oregon+"/app"))
				rig.Error(t, err, keychain.ProviderDenied, "damaged", command)
			}
		})
	}
}

// Without a region, each registry's own STS is asked. All of them need the one refresh token.
func TestSSOLoginUnderARoleIsRenewedOnce(t *testing.T) {
	l := newLaptop(t)
	l.config("[default]\nsource_profile = base\nrole_arn = %s\n%s", assumedRole, l.aws.SSOLogin("base", devRole, "eu-west-1", time.Now().Add(-time.Hour)))
	l.aws.Trust(assumedRole, devRole, "")
	l.aws.SSOOIDC.SetFault(keychaintest.Fault{Delay: 200 * time.Millisecond}) // so that the fetches overlap
	l.principalsAt(manyHosts, assumedRole)
	rig.Equal(t, "renewals", l.aws.SSOOIDC.Count(), 1)
}

func TestKeysHaveNoKnownPartition(t *testing.T) {
	const govUser = "arn:aws-us-gov:iam::111122223333:user/dev"
	for name, give := range map[string]func(*laptop){
		"in the environment": func(l *laptop) {
			l.Setenv("AWS_ACCESS_KEY_ID", l.id)
			l.Setenv("AWS_SECRET_ACCESS_KEY", l.secret)
		},
		"in a profile": func(l *laptop) { l.WriteFile(".aws/credentials", []byte(l.keysFile("default"))) },
		"from credential_process": func(l *laptop) {
			l.config("[default]\ncredential_process = %s\n", rig.Script(l.t, l.Network, "keys", "echo '"+l.keysJSON()+"'"))
		},
	} {
		for region, refusal := range map[string]keychain.Reason{"": keychain.ProviderDenied, "us-east-1": keychain.ProviderDenied, "us-gov-east-1": keychain.PartitionMismatch} {
			t.Run(fmt.Sprintf("%s, region %q", name, region), func(t *testing.T) {
				l := newLaptop(t)
				l.id, l.secret = l.aws.Keys(govUser)
				give(l)
				l.Setenv("AWS_REGION", region)
				l.principalsAt([]string{hostIn("us-gov-west-1")}, govUser)

				// The region only explains the refusal that ECR has given.
				_, err := provider(l.Network, l.opts).Fetch(t.Context(), rig.Request(oregon+"/app"))
				rig.Error(t, err, refusal, "partition")
				rig.Equal(t, "requests to ECR", l.aws.ECR.Count(), 2)
			})
		}
	}
}
