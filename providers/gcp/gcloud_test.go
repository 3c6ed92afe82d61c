package gcp_test

import (
	"cmp"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/cloudtest"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/gcp"
)

func TestGcloudBesideTheDefaultFile(t *testing.T) {
	const (
		defaultFile = ".config/gcloud/application_default_credentials.json"
		lapsed      = `{"type": "authorized_user", "client_id": "gcloud", "client_secret": "s", "refresh_token": "` + secret + `"}`
		loggedOut   = `echo 'You do not currently have an active account selected.' >&2; exit 1`
		fileUser    = "file@example.test"
		gcloudUser  = "gcloud@example.test"
	)
	for name, tt := range map[string]struct {
		file, gcloud string // by default, both work
		named        bool   // by GOOGLE_APPLICATION_CREDENTIALS
		tokenAPI     keychaintest.Fault

		principal string
		reason    keychain.Reason
		text      string
	}{
		"the file works":            {principal: fileUser},
		"its login has lapsed":      {file: lapsed, principal: gcloudUser},
		"it is damaged":             {file: "{", principal: gcloudUser},
		"gcloud is logged out too":  {file: lapsed, gcloud: loggedOut, reason: keychain.ProviderDenied, text: "application-default login"},
		"gcloud fails":              {file: lapsed, gcloud: "exit 3", reason: keychain.ProviderUnavailable, text: "gcloud"},
		"Google's token API is out": {tokenAPI: keychaintest.Fault{Status: 503}, reason: keychain.ProviderUnavailable, text: "503"},
		"a variable names the file": {file: lapsed, named: true, reason: keychain.ProviderDenied, text: "invalid_grant"},
	} {
		t.Run(name, func(t *testing.T) {
			n := rig.Network(t)
			google := n.Google()
			google.TokenAPI.SetFault(tt.tokenAPI)
			path := n.WriteFile(defaultFile, []byte(cmp.Or(tt.file, string(google.UserFile(fileUser)))))
			if tt.named {
				n.Setenv(adcName, path)
			}
			rig.Script(t, n, "gcloud", cmp.Or(tt.gcloud, fmt.Sprintf(`echo '{"credential": {"access_token": %q}}'`, google.AccessToken(gcloudUser))))

			result, err := provider(n, gcp.Options{}).Fetch(t.Context(), rig.Request(repo))
			if tt.principal != "" {
				wantPrincipal(t, google, cloudtest.Outcome{Result: result, Err: err}, tt.principal)
				return
			}
			rig.Equal(t, "it concerns only some hosts", rig.Error(t, err, tt.reason, tt.text).ScopeSpecific, false)
		})
	}
}

func TestFileInCloudSDKConfigComesAfterWhatGooglesLibraryFinds(t *testing.T) {
	const name = "application_default_credentials.json"
	n := rig.Network(t)
	google := n.Google()
	n.Setenv(hostVariable, "")
	n.Setenv("CLOUDSDK_CONFIG", filepath.Dir(n.WriteFile("sdk/"+name, google.UserFile("moved@example.test"))))
	wantPrincipal(t, google, fetchWith(t, n, cloudtest.Fault{}), "moved@example.test")

	n.WriteFile(".config/gcloud/"+name, []byte("{"))
	wantPrincipal(t, google, fetchWith(t, n, cloudtest.Fault{}), "moved@example.test")

	n.WriteFile(".config/gcloud/"+name, google.UserFile("usual@example.test"))
	wantPrincipal(t, google, fetchWith(t, n, cloudtest.Fault{}), "usual@example.test")

	n = rig.Network(t)
	google = n.GKE()
	n.Setenv("CLOUDSDK_CONFIG", filepath.Dir(n.WriteFile("sdk/"+name, google.UserFile("moved@example.test"))))
	wantPrincipal(t, google, fetchWith(t, n, cloudtest.Fault{}), google.ServiceAccount)
}
