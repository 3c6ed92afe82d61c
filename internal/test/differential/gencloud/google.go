package gencloud

import (
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

type googleMachine struct {
	*Machine
	fake *keychaintest.Google
}

// Google generates a machine with any number of the identities that
// google.FindDefaultCredentials knows, each with a principal of its own, and perhaps gcloud.
func Google(random *rand.Rand) *Machine {
	m := &googleMachine{Machine: newMachine(random)}
	m.step, m.serverHeader = googleStep, http.Header{"Metadata-Flavor": {"Google"}}
	m.refusals = func(Step) []response {
		return []response{{status: 429, body: `{"error":"rate_limit_exceeded"}`}, {status: 503, body: `{"error":"temporarily_unavailable"}`}}
	}
	if m.chance(80) {
		m.fake = m.GKE()
		m.note("a metadata server")
	} else {
		m.fake = m.Google()
	}
	m.Host = pick(m.Machine, "gcr.io", "eu.gcr.io", "us-central1-docker.pkg.dev")
	m.Registry, m.Principal = m.fake.Registry(m.Host), m.fake.Principal

	if m.chance(60) {
		m.Setenv("GCE_METADATA_HOST", "")
	} else {
		m.export("GCE_METADATA_HOST", pick(m.Machine, "metadata.google.internal", "169.254.169.254:80"))
	}
	if m.chance(30) {
		m.export("GOOGLE_APPLICATION_CREDENTIALS", m.credentialsFile("named.json", "named"))
	}
	const wellKnown = "application_default_credentials.json"
	if m.chance(30) {
		m.credentialsFile(".config/gcloud/"+wellKnown, "well-known")
	} else if m.chance(8) {
		m.WriteFile(".config/gcloud/"+wellKnown+"/file", nil)
		m.note("the well-known file is a directory")
	}
	if m.chance(12) {
		name := pick(m.Machine, wellKnown, "other.json")
		m.export("CLOUDSDK_CONFIG", filepath.Dir(m.credentialsFile("sdk/"+name, "cloudsdk")))
	}
	if m.chance(35) {
		token := m.fake.AccessToken("gcloud@example.com")
		helper := object{"credential": object{"access_token": token, "token_expiry": time.Now().Add(time.Hour).UTC().Format(time.RFC3339)}}
		m.script("gcloud", `case "$*" in *config-helper*) echo '`+helper.String()+`';; *) echo `+token+`;; esac`)
		m.note("gcloud is logged in")
	}
	m.exportEmpty("GOOGLE_APPLICATION_CREDENTIALS", "GCE_METADATA_HOST", "CLOUDSDK_CONFIG")
	return m.Machine
}

// credentialsFile writes a file of any type for an identity named after owner, and returns its path.
func (m *googleMachine) credentialsFile(name, owner string) string {
	m.note("%s:", name)
	if m.chance(6) {
		m.note("  damaged")
		return m.WriteFile(name, []byte(pick(m.Machine, "", "{", `{"type":"other"}`)))
	}
	file, _ := m.credentials(owner)
	if m.chance(20) {
		file["quota_project_id"] = "billing"
	}
	if m.chance(25) {
		file["universe_domain"] = pick(m.Machine, "googleapis.com", "")
	}
	return m.WriteFile(name, []byte(file.String()))
}

// credentials returns the content of a credentials file, and its principal.
func (m *googleMachine) credentials(owner string) (file object, principal string) {
	principal = owner + "@project.iam.gserviceaccount.com"
	impersonate := func(source string) string {
		m.fake.Trust(principal, source)
		return "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/" + principal + ":generateAccessToken"
	}
	kind := pick(m.Machine, "service_account", "authorized_user", "authorized_user", "external_account", "external_account", "external_account",
		"external_account_authorized_user", "impersonated_service_account")
	m.note("  %s", kind)
	switch kind {
	case "service_account":
		check(json.Unmarshal(m.fake.KeyFile(principal), &file))
		if m.chance(30) {
			delete(file, "token_uri")
		}
	case "authorized_user":
		check(json.Unmarshal(m.fake.UserFile(principal), &file))
	case "external_account_authorized_user":
		check(json.Unmarshal(m.fake.UserFile(principal), &file))
		file["token_url"] = "https://sts.googleapis.com/v1/oauthtoken"
	case "impersonated_service_account":
		source, sourcePrincipal := m.credentials(owner + "-source")
		file = object{"source_credentials": source, "service_account_impersonation_url": impersonate(sourcePrincipal)}
	case "external_account":
		const provider = "projects/1/locations/global/workloadIdentityPools/pool/providers/cluster"
		m.fake.AddProvider(provider, "pool")
		file = object{
			"audience": "//iam.googleapis.com/" + provider, "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
			"credential_source": m.subjectToken(owner, keychaintest.ServiceAccountToken("team", owner, "pool")),
		}
		if m.chance(80) {
			file["token_url"] = "https://sts.googleapis.com/v1/token"
		}
		if subject := keychaintest.ServiceAccountSubject("team", owner); m.chance(50) {
			file["service_account_impersonation_url"] = impersonate(subject)
		} else {
			principal = subject
		}
	}
	file["type"] = kind
	return file, principal
}

// subjectToken returns the credential_source of an external account.
func (m *googleMachine) subjectToken(owner, token string) object {
	source, content := object{}, token
	if m.chance(40) {
		source["format"], content = object{"type": "json", "subject_token_field_name": "value"}, object{"value": token}.String()
	}
	kind := pick(m.Machine, "file", "file", "url", "url", "executable")
	m.note("  with a token from a source of the kind %s", kind)
	switch kind {
	case "file":
		source[kind] = m.WriteFile("tokens/"+owner, []byte(content+pick(m.Machine, "", "\n")))
	case "url":
		address := pick(m.Machine, "https://issuer.example", "http://169.254.169.254") + "/subject/" + owner
		m.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, content) }), strings.TrimPrefix(address, "https://"))
		source[kind] = address
	case "executable":
		output := object{"version": 1, "success": true, "token_type": "urn:ietf:params:oauth:token-type:jwt", "id_token": token, "expiration_time": time.Now().Add(time.Hour).Unix()}
		source = object{kind: object{"command": m.script("subject-"+owner, "echo '"+output.String()+"'") + " --quiet"}}
		if allow := "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"; m.chance(85) && os.Getenv(allow) == "" {
			m.export(allow, "1")
		}
	}
	return source
}

func googleStep(req *http.Request) Step {
	switch path := req.URL.Path; {
	case strings.HasPrefix(path, "/subject/"):
		return "issuer"
	case req.URL.Scheme == "http" && strings.HasSuffix(path, "/token"):
		return Metadata + "/token"
	case req.URL.Scheme == "http":
		return Metadata + "/other"
	}
	service, _, _ := strings.Cut(req.URL.Host, ".")
	return Step(service)
}
