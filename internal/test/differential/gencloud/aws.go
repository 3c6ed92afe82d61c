package gencloud

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

// A partition is a part of AWS that shares no identity with the others.
type partition struct {
	name, domain string
	regions      []string
}

var (
	commercial = partition{"aws", "amazonaws.com", []string{"us-west-2", "eu-central-1", "ap-southeast-7"}}
	govCloud   = partition{"aws-us-gov", "amazonaws.com", []string{"us-gov-west-1", "us-gov-east-1"}}
	china      = partition{"aws-cn", "amazonaws.com.cn", []string{"cn-north-1", "cn-northwest-1"}}
)

// An awsMachine is a Machine whose identities and registry are all in one partition.
type awsMachine struct {
	*Machine
	fake      *keychaintest.AWS
	partition partition
	arns      []string // of every identity so far
}

// AWS generates a machine with any number of the identities that
// config.LoadDefaultConfig knows, each with a principal of its own.
func AWS(random *rand.Rand) *Machine {
	m := &awsMachine{Machine: newMachine(random)}
	m.step, m.refusals, m.serverHeader = awsStep, awsRefusals, http.Header{"Server": {"EC2ws"}}
	m.partition = pick(m.Machine, commercial, commercial, commercial, govCloud, china)
	m.instance()
	m.Host = fmt.Sprintf("444455556666.dkr.ecr.%s.%s", m.region(), m.partition.domain)
	m.Registry, m.Principal = m.fake.Registry(m.Host), m.fake.Principal

	m.environmentKeys()
	if m.chance(15) {
		role := m.arn("role/irsa")
		m.export("AWS_WEB_IDENTITY_TOKEN_FILE", m.webIdentity(role))
		if m.chance(90) {
			m.export("AWS_ROLE_ARN", role)
		}
	} else if m.chance(5) {
		m.export("AWS_ROLE_ARN", m.arn("role/no-token"))
	}
	m.agents()
	if m.chance(65) {
		m.profiles()
	}
	m.settings()
	for _, role := range m.arns {
		for _, caller := range m.arns {
			m.fake.Trust(role, caller, "")
		}
	}
	return m.Machine
}

func (m *awsMachine) arn(name string) string {
	arn := "arn:" + m.partition.name + ":iam::111122223333:" + name
	m.arns = append(m.arns, arn)
	return arn
}

func (m *awsMachine) region() string { return pick(m.Machine, m.partition.regions...) }

// homeRegion returns a region to configure, which is sometimes of the wrong partition.
func (m *awsMachine) homeRegion() string {
	if m.chance(8) {
		return pick(m.Machine, "us-east-1", "us-gov-west-1")
	}
	return m.region()
}

// instance adds the fakes, with or without IMDS.
func (m *awsMachine) instance() {
	if m.chance(75) {
		opts := keychaintest.EKSOptions{Region: m.region(), Identity: keychaintest.NodeRole, AllowIMDSv1: m.chance(50)}
		m.fake = m.EKS(opts)
		m.arn("role/node")
		m.note("an instance in %s, with IMDSv1 %t", opts.Region, opts.AllowIMDSv1)
	} else {
		m.fake = m.AWS()
	}
	if m.chance(70) {
		m.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", "")
	} else {
		m.note("AWS_EC2_METADATA_SERVICE_ENDPOINT is set")
	}
}

func (m *awsMachine) environmentKeys() {
	if !m.chance(18) {
		return
	}
	id, secret := m.fake.Keys(m.arn("user/environment"))
	m.export(pick(m.Machine, "AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY"), id)
	if m.chance(80) {
		m.export(pick(m.Machine, "AWS_SECRET_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY"), secret)
	}
	if m.chance(30) {
		m.export("AWS_SESSION_TOKEN", "session")
	}
}

// webIdentity writes a token that is good for the role, and returns its path.
func (m *awsMachine) webIdentity(role string) string {
	const audience = "sts.amazonaws.com"
	name := role[strings.LastIndexByte(role, '/')+1:]
	m.fake.Trust(role, keychaintest.ServiceAccountSubject("team", name), audience)
	return m.WriteFile("tokens/"+name, []byte(keychaintest.ServiceAccountToken("team", name, audience)))
}

// keys returns keys for a new identity, as an agent or a program gives them.
func (m *awsMachine) keys(name string) object {
	id, secret := m.fake.Keys(m.arn(name))
	keys := object{"AccessKeyId": id, "SecretAccessKey": secret}
	if lifetime := pick(m.Machine, 0, 30*time.Second, 4*time.Minute, time.Hour, time.Hour); lifetime > 0 {
		keys["Expiration"] = time.Now().Add(lifetime).UTC().Format(time.RFC3339)
		m.note("the keys of %s last %v", name, lifetime)
	}
	return keys
}

// agents adds the endpoints from which containers get their keys.
func (m *awsMachine) agents() {
	relative, full := m.chance(18), m.chance(25)
	if !relative && !full {
		return
	}
	var token string
	if m.chance(40) {
		token = "from-variable"
		m.export("AWS_CONTAINER_AUTHORIZATION_TOKEN", token)
	}
	if m.chance(40) {
		token = "from-file"
		m.export("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", m.WriteFile("tokens/agent", []byte(token)))
	}
	agent := func(role string) http.HandlerFunc {
		keys := m.keys(role).String()
		return func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != token {
				http.Error(w, "wrong token", http.StatusUnauthorized)
				return
			}
			_, _ = io.WriteString(w, keys)
		}
	}
	if relative {
		m.Serve(agent("role/task"), "http://169.254.170.2")
		m.export("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/v2/credentials/task")
	}
	if full {
		// The SDK asks the system's resolver about the name in an http URL, so those have addresses.
		base := pick(m.Machine, "http://169.254.170.23", "http://169.254.170.23", "http://127.0.0.9:2113", "https://agent.example")
		m.Serve(agent("role/pod"), strings.TrimPrefix(base, "https://"))
		m.export("AWS_CONTAINER_CREDENTIALS_FULL_URI", base+"/v1/credentials")
	}
}

func (m *awsMachine) settings() {
	for _, name := range []string{"AWS_REGION", "AWS_DEFAULT_REGION"} {
		if m.chance(35) {
			m.export(name, m.homeRegion())
		}
	}
	for _, setting := range [][]string{
		{"AWS_EC2_METADATA_DISABLED", "true", "TRUE", "false", "1"},
		{"AWS_EC2_METADATA_V1_DISABLED", "true", "false"},
		{"AWS_MAX_ATTEMPTS", "1", "2", "6"},
		{"AWS_RETRY_MODE", "standard"}, // The adaptive mode spins for ever on a clock that stands still.
		{"AWS_DEFAULTS_MODE", "standard", "in-region", "legacy"},
		{"AWS_USE_FIPS_ENDPOINT", "true", "false"},
		{"AWS_USE_DUALSTACK_ENDPOINT", "true", "false"},
		{"AWS_ROLE_SESSION_NAME", "build"},
	} {
		if m.chance(6) {
			m.export(setting[0], pick(m.Machine, setting[1:]...))
		}
	}
	if m.chance(6) {
		m.export("AWS_ENDPOINT_URL_STS", "https://sts.amazonaws.com")
	}
	m.exportEmpty("AWS_PROFILE", "AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONFIG_FILE",
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
}

func awsStep(req *http.Request) Step {
	host, path := req.URL.Host, req.URL.Path
	switch {
	case path == "/latest/api/token":
		return Metadata + "/token"
	case strings.HasSuffix(path, "/security-credentials/"):
		return Metadata + "/role"
	case strings.Contains(path, "/security-credentials/"):
		return Metadata + "/keys"
	case strings.HasPrefix(path, "/latest/"):
		return Metadata + "/other"
	case strings.HasPrefix(host, "sts"):
		return "sts"
	case strings.HasPrefix(host, "portal."):
		return "sso"
	case strings.HasPrefix(host, "oidc"):
		return "oidc"
	case strings.Contains(host, "signin"):
		return "signin"
	case strings.Contains(path, "/credentials"):
		return "agent"
	}
	return "ecr"
}

func awsRefusals(step Step) []response {
	var refusals []response
	switch step.Service() {
	case Metadata:
		return []response{{status: 429}, {status: 401}, {status: 403}, {status: 404}}
	case "agent":
		return []response{{status: 429, body: `{"code":"TooManyRequests","message":"slow down"}`}, {status: 500, body: `{"code":"InternalError"}`}}
	case "sts":
		for _, code := range []string{"Throttling", "InvalidIdentityToken", "IDPCommunicationError", "RequestTimeout", "RequestLimitExceeded"} {
			refusals = append(refusals, response{status: 400, body: "<ErrorResponse><Error><Code>" + code + "</Code></Error></ErrorResponse>"})
		}
	default:
		for _, code := range []string{"ThrottlingException", "TooManyRequestsException", "RequestTimeoutException"} {
			refusals = append(refusals, response{status: 400, body: object{"__type": code}.String()})
		}
	}
	return refusals
}
