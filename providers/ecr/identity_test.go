package ecr_test

import (
	"bytes"
	"crypto/sha1"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/ecr"
)

const assumedRole = "arn:aws:iam::444455556666:role/puller"

// A laptop has AWS's APIs in reach, no metadata server, and the keys of a user at hand.
type laptop struct {
	*keychaintest.Network
	t          *testing.T
	aws        *keychaintest.AWS
	id, secret string
	opts       ecr.Options
}

func newLaptop(t *testing.T) *laptop {
	l := &laptop{Network: rig.Network(t), t: t}
	l.aws = l.AWS()
	l.id, l.secret = l.aws.Keys(user)
	l.aws.Trust(assumedRole, user, "")
	return l
}

func (l *laptop) config(format string, args ...any) {
	l.WriteFile(".aws/config", fmt.Appendf(nil, format, args...))
}

func (l *laptop) keysFile(profile string) string {
	return fmt.Sprintf("[%s]\naws_access_key_id = %s\naws_secret_access_key = %s\n", profile, l.id, l.secret)
}

func (l *laptop) keysJSON() string {
	return fmt.Sprintf(`{"Version": 1, "AccessKeyId": %q, "SecretAccessKey": %q}`, l.id, l.secret)
}

func (l *laptop) ssoLogin(expires time.Time) {
	l.config("[default]\nsso_session = work\nsso_account_id = 111122223333\nsso_role_name = Dev\n[sso-session work]\nsso_region = eu-west-1\nsso_start_url = https://work.example/start\n")
	l.WriteFile(fmt.Sprintf(".aws/sso/cache/%x.json", sha1.Sum([]byte("work"))),
		fmt.Appendf(nil, `{"accessToken": %q, "expiresAt": %q, "refreshToken": "r", "clientId": "c", "clientSecret": "s"}`, keychaintest.SecretMark, expires.UTC().Format(time.RFC3339)))
	l.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Amz-Sso_bearer_token") == keychaintest.SecretMark && r.FormValue("role_name") == "Dev" {
			fmt.Fprintf(w, `{"roleCredentials": {"accessKeyId": %q, "secretAccessKey": %q}}`, l.id, l.secret)
		}
	}), "portal.sso.eu-west-1.amazonaws.com")
}

// needMFA makes the default profile a role that needs the MFA code 123456.
func (l *laptop) needMFA() {
	const device = "arn:aws:iam::111122223333:mfa/dev"
	l.aws.RequireMFA(assumedRole, device, "123456")
	l.WriteFile(".aws/credentials", []byte(l.keysFile("base")))
	l.config("[default]\nsource_profile = base\nrole_arn = %s\nmfa_serial = %s\n", assumedRole, device)
}

func filesAtHome(t *testing.T) (files []string) {
	rig.NoError(t, filepath.WalkDir(os.Getenv("HOME"), func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		files = append(files, path+string(data))
		return err
	}))
	return files
}

func TestIdentities(t *testing.T) {
	for source, tt := range map[string]struct {
		principal string
		setUp     func(*laptop)
	}{
		"the static keys in the environment": {user, func(l *laptop) {
			l.Setenv("AWS_ACCESS_KEY_ID", l.id)
			l.Setenv("AWS_SECRET_ACCESS_KEY", l.secret)
		}},
		`the keys of profile "work"`: {user, func(l *laptop) {
			l.WriteFile(".aws/credentials", []byte(l.keysFile("work")))
			l.Setenv("AWS_PROFILE", "work")
		}},
		"role " + assumedRole + ` assumed with the keys of profile "base"`: {assumedRole, func(l *laptop) {
			l.WriteFile(".aws/credentials", []byte(l.keysFile("base")))
			l.config("[default]\nsource_profile = base\nrole_arn = %s\n", assumedRole)
		}},
		"role " + assumedRole: {assumedRole, func(l *laptop) {
			l.aws.Trust(assumedRole, keychaintest.ServiceAccountSubject("ci", "job"), "sts")
			l.config("[default]\nrole_arn = %s\nweb_identity_token_file = %s\n", assumedRole, l.WriteFile("jwt", []byte(keychaintest.ServiceAccountToken("ci", "job", "sts")+"\n")))
		}},
		`the credential_process of profile "default"`: {user, func(l *laptop) {
			l.config("[default]\ncredential_process = %s --json\n", rig.Script(l.t, l.Network, "keys", "[ $1 = --json ] && echo '"+l.keysJSON()+"'"))
		}},
		`SSO role Dev of profile "default"`: {user, func(l *laptop) { l.ssoLogin(time.Now().Add(time.Hour)) }},
		"the ECS task role": {user, func(l *laptop) {
			l.Setenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/v2/credentials/task")
			l.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, l.keysJSON()) }), "http://169.254.170.2/v2/credentials/task")
		}},
		"the Pod Identity role": {"", func(l *laptop) { l.aws = l.EKS(keychaintest.EKSOptions{Identity: keychaintest.PodIdentity}) }},
		"the instance role":     {"", func(l *laptop) { l.aws = l.EKS(keychaintest.EKSOptions{Identity: keychaintest.NodeRole}) }},
		"role " + assumedRole + " assumed with the caller's aws.Config": {assumedRole, func(l *laptop) {
			l.opts = ecr.Options{RoleARN: assumedRole, Config: &aws.Config{Credentials: credentials.NewStaticCredentialsProvider(l.id, l.secret, "")}}
		}},
	} {
		t.Run(source, func(t *testing.T) {
			l := newLaptop(t)
			tt.setUp(l)
			registry := l.aws.Registry(oregon)
			if tt.principal != "" {
				registry.Allow(tt.principal, "*", keychaintest.CanPull)
			}
			before := filesAtHome(t)
			_, resolver := rig.Start(t, l.Network, keychain.Options{}, provider(l.Network, l.opts))
			rig.Equal(t, "the source", rig.Resolves(t, resolver, image, registry.Push("app:v1")).Trace[0].Source, source)
			rig.Equal(t, "the files", filesAtHome(t), before)
		})
	}
}

func TestBrokenIdentities(t *testing.T) {
	process := func(script string) func(*laptop) {
		return func(l *laptop) {
			l.config("[default]\ncredential_process = %s\n", rig.Script(l.t, l.Network, "keys", script))
		}
	}
	for text, tt := range map[string]struct {
		reason keychain.Reason
		setUp  func(*laptop)
	}{
		"AWS_ROLE_ARN is not": {keychain.InvalidConfig, func(l *laptop) { l.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "/token") }},
		"the token file /no/token": {keychain.InvalidConfig, func(l *laptop) {
			l.Setenv("AWS_ROLE_ARN", assumedRole)
			l.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "/no/token")
		}},
		`profile "typo" is in neither`: {keychain.InvalidConfig, func(l *laptop) { l.Setenv("AWS_PROFILE", "typo") }},
		`profile "default" in`:         {keychain.InvalidConfig, func(l *laptop) { l.config("[default]\nsource_profile = gone\nrole_arn = %s\n", assumedRole) }},
		"run aws login":                {keychain.ProviderDenied, func(l *laptop) { l.config("[default]\nlogin_session = %s\n", user) }},
		"an AWS variable is wrong":     {keychain.InvalidConfig, func(l *laptop) { l.Setenv("AWS_MAX_ATTEMPTS", "many") }},
		"neither https nor on loopback": {keychain.InvalidConfig, func(l *laptop) {
			l.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://192.0.2.1/credentials")
		}},
		"no identity to assume":      {keychain.InvalidConfig, func(l *laptop) { l.opts.RoleARN = assumedRole }},
		"has no Credentials":         {keychain.InvalidConfig, func(l *laptop) { l.opts.Config = &aws.Config{} }},
		"aws sso login":              {keychain.ProviderDenied, func(l *laptop) { l.ssoLogin(time.Now().Add(-time.Hour)) }}, // its refresh token is unknown
		"set ecr.Options.Terminal":   {keychain.InvalidConfig, func(l *laptop) { l.needMFA() }},
		"printed something unusable": {keychain.InvalidConfig, process(`echo '{"SecretAccessKey": "` + keychaintest.SecretMark + `'`)},
		"exit status 2":              {keychain.ProviderUnavailable, process(`echo ` + keychaintest.SecretMark + ` >&2; exit 2`)},
		"gave no answer in time":     {keychain.ProviderTimeout, process(`sleep 600 & wait`)},
	} {
		t.Run(text, func(t *testing.T) {
			l := newLaptop(t)
			tt.setUp(l)
			_, err := provider(l.Network, l.opts).Fetch(rig.Within(t, 2*time.Second), rig.Request(oregon+"/app"))
			rig.Error(t, err, tt.reason, text)
		})
	}
}

func TestCredentialsFileAsSaved(t *testing.T) {
	l := newLaptop(t)
	saved := rig.AsSaved(l.keysFile("default"))
	saved["CR"] = bytes.ReplaceAll(saved["clean"], []byte("\n"), []byte("\r"))
	for name, data := range saved {
		path := l.WriteFile(".aws/credentials", data)
		result, err := provider(l.Network, l.opts).Fetch(t.Context(), rig.Request(oregon+"/app"))
		if name == "clean" || name == "CRLF" || name == "stray spaces" {
			rig.Equal(t, fmt.Sprintf("credentials with %s (%v)", name, err), len(result.Credentials), 1)
		} else {
			rig.Error(t, err, keychain.InvalidConfig, path, "save it as UTF-8")
		}
	}
}

func TestCABundle(t *testing.T) {
	l := newLaptop(t)
	l.WriteFile(".aws/credentials", []byte(l.keysFile("default")))
	target, _ := url.Parse(l.aws.ECR.URL())
	secure := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(target))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	defer http.DefaultClient.CloseIdleConnections()
	l.Setenv("AWS_ENDPOINT_URL_ECR", secure.URL)
	l.Setenv("AWS_MAX_ATTEMPTS", "1")
	fetch := func() error {
		_, err := ecr.New(ecr.Options{}).Fetch(t.Context(), rig.Request(oregon+"/app"))
		return err
	}
	rig.Error(t, fetch(), keychain.ProviderUnavailable, "unknown authority")
	l.Setenv("AWS_CA_BUNDLE", l.WriteFile("ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	rig.NoError(t, fetch())
}

func TestCallersOwnConfigFails(t *testing.T) {
	load := func(t *testing.T, l *laptop) error {
		own, err := config.LoadDefaultConfig(t.Context(), config.WithRegion("us-west-2"), config.WithHTTPClient(&http.Client{Transport: l.Transport()}))
		rig.NoError(t, err)
		_, err = provider(l.Network, ecr.Options{Config: &own}).Fetch(t.Context(), rig.Request(oregon+"/app"))
		return err
	}
	t.Run("the SDK quotes its credential_process", func(t *testing.T) {
		l := newLaptop(t)
		l.config("[default]\ncredential_process = %s\n", rig.Script(t, l.Network, "keys", "echo export KEY="+keychaintest.SecretMark))
		l.Setenv("AWS_CONFIG_FILE", filepath.Join(os.Getenv("HOME"), ".aws", "config"))
		l.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
		l.Setenv("PATH", "/bin")
		rig.Error(t, load(t, l), keychain.ProviderUnavailable, "credential_process")
	})
	t.Run("STS refuses it", func(t *testing.T) {
		l := newLaptop(t)
		l.Setenv("AWS_ROLE_ARN", assumedRole)
		l.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", l.WriteFile("jwt", []byte("stranger")))
		rig.Error(t, load(t, l), keychain.ProviderDenied, "403 AccessDenied")
	})
}
