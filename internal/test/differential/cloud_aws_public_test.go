package differential

import (
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecrpublic"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/providers/ecr"
)

var signingScope = regexp.MustCompile(`/\d{8}(/[^,]*, SignedHeaders=[^,]*)`)

// recording returns a transport that sends nothing. It answers as ECR Public does, and describes each request in seen.
func recording(seen *[]string) http.RoundTripper {
	return netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		body, err := io.ReadAll(req.Body)
		*seen = append(*seen, req.Method, req.URL.String(), req.Header.Get("Content-Type"), strings.Join(req.Header.Values("X-Amz-Target"), ","),
			signingScope.FindStringSubmatch(req.Header.Get("Authorization"))[1], string(body))
		const answer = `{"authorizationData": {"authorizationToken": "QVdTOnB3", "expiresAt": 4102444800.5}}`
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(answer)), ContentLength: -1}, err
	})
}

func TestECRPublicRequestIsTheSDKs(t *testing.T) {
	const services = "[default]\nservices = s\n[services s]\necr_public =\n  endpoint_url = https://profile.example\n"
	for name, tt := range map[string]struct{ variables, profile string }{
		"plain":                     {},
		"FIPS":                      {variables: "AWS_USE_FIPS_ENDPOINT=true"},
		"dual-stack":                {profile: "[default]\nuse_dualstack_endpoint = true\n"},
		"FIPS and dual-stack":       {variables: "AWS_USE_FIPS_ENDPOINT=true AWS_USE_DUALSTACK_ENDPOINT=true"},
		"private ECR's endpoint":    {variables: "AWS_ENDPOINT_URL_ECR=https://private.example"},
		"its own endpoint":          {variables: "AWS_ENDPOINT_URL=https://all.example AWS_ENDPOINT_URL_ECR_PUBLIC=https://own.example/base", profile: services},
		"a general endpoint":        {variables: "AWS_ENDPOINT_URL=https://all.example", profile: services},
		"the profile's endpoint":    {profile: services},
		"endpoints are ignored":     {variables: "AWS_ENDPOINT_URL_ECR_PUBLIC=https://own.example", profile: "[default]\nignore_configured_endpoint_urls = true\n"},
		"a variable overrides that": {variables: "AWS_ENDPOINT_URL_ECR_PUBLIC=https://own.example AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false", profile: "[default]\nignore_configured_endpoint_urls = true\n"},
	} {
		t.Run(name, func(t *testing.T) {
			l := rig.Network(t)
			l.Setenv("AWS_CONFIG_FILE", l.WriteFile("config", []byte(tt.profile)))
			l.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
			for pair := range strings.FieldsSeq(tt.variables + " AWS_ACCESS_KEY_ID=id AWS_SECRET_ACCESS_KEY=key") {
				name, value, _ := strings.Cut(pair, "=")
				l.Setenv(name, value)
			}
			var ours, sdks []string
			cfg, err := config.LoadDefaultConfig(t.Context(), config.WithRegion("us-east-1"), config.WithHTTPClient(&http.Client{Transport: recording(&sdks)}))
			rig.NoError(t, err)
			want, err := ecrpublic.NewFromConfig(cfg).GetAuthorizationToken(t.Context(), &ecrpublic.GetAuthorizationTokenInput{})
			rig.NoError(t, err)

			result, err := ecr.New(ecr.Options{Transport: recording(&ours), MetadataTransport: l.Transport()}).Fetch(t.Context(), rig.Request("public.ecr.aws/a/b"))
			rig.NoError(t, err)
			rig.Equal(t, "the request", ours, sdks)
			rig.Equal(t, "the password", result.Credentials[0].Config.Password, "pw")
			rig.Equal(t, "the expiry", result.Credentials[0].Expires, *want.AuthorizationData.ExpiresAt)
		})
	}
}
