// Package genregistry generates container registries that differ in the ways real
// ones do. [Generate] draws a [Spec], and [New] makes an in-memory registry of it.
//
// To add a behaviour, give Spec a field, draw it in Generate, and read it where
// the registry answers.
package genregistry

import (
	"fmt"
	"reflect"
	"strings"
	"time"
)

// A Spec describes a registry, and the logins that its client has.
//
// The zero value is an ordinary private registry with bearer tokens, and a client
// with the right password. Each field that is set is one departure from that, and
// any combination is valid.
type Spec struct {
	// Host is the registry's host. The default is registry.example.
	Host   string
	Access Access
	Ping   Ping

	// The client tries its logins in this order.
	FirstLogin, SecondLogin BadLogin
	Login                   Login
	LastLogin               BadLogin

	// These say how the repository refuses a request. The default is 401 with a challenge.
	WithoutLogin   Refusal
	WithoutAccess  Refusal
	ExpiredToken   Refusal
	RepeatsSecrets bool // Refusals quote the secret that was sent.
	// EmptyNeedsPush shows an empty repository only to a token that may push to it.
	EmptyNeedsPush bool

	// These shape the WWW-Authenticate header.
	Schemes       Schemes
	UnknownScheme bool // Negotiate is offered first.
	OneHeader     bool // All challenges share one header.
	Spelling      Spelling
	Parameters    Parameters
	Scope         Scope

	// These describe the token endpoint.
	Realm             Place
	RealmHasQuery     bool // The realm has a query, which the client must keep.
	RealmRedirects    bool // The realm redirects to another path of its host.
	TokenForms        TokenForms
	UnsupportedStatus int // It answers a form that is not supported. The default is 404.
	BadLoginStatus    int // The default is 401. With 200, a bad login gets an anonymous token.
	TokenField        TokenField
	ExpiresIn         string // This is the JSON value of expires_in. By default there is none.
	Rotates           bool   // A refresh token serves once, and the answer holds the next.

	// These describe reads of manifests and blobs.
	Manifest       Manifest
	Accept         Accept
	Headers        Headers
	HeadStatus     int // It answers an authorized HEAD of a manifest, where GET works.
	ManifestsAt    Place
	BlobsAt        Place
	RedirectStyle  RedirectStyle
	RedirectStatus int // The default is 307.

	// These describe uploads.
	Location Location
	Mounts   Mounts

	// The fault begins with the first request at FaultAt. By default there is none.
	FaultAt     Step
	Fault       Fault
	FaultStatus int           // It is for a Fault that is a status. The default is 503.
	RetryAfter  bool          // That status comes with "Retry-After: 1".
	FaultAgain  int           // So many more requests at FaultAt fail.
	Outage      time.Duration // Every request fails for so long. It does not apply to CutBody or Slow.
	// FaultIsLate lets a write take effect before it fails.
	FaultIsLate bool
}

// Access says who may use the repositories. By default, only some logins may.
type Access string

// The kinds of Access.
const (
	PublicWithToken Access = "anyone may pull, with a token if the registry uses them"
	Public          Access = "anyone may pull, without a token"
	Open            Access = "anyone may pull and push, without a token"
)

// Ping says how /v2/ answers. By default it challenges a client that has not
// logged in, even if the repositories do not.
type Ping string

// The kinds of Ping.
const (
	PingOK          Ping = "always 200"
	PingNoChallenge Ping = "401 without a challenge"
	PingForbidden   Ping = "always 403"
	PingMissing     Ping = "always 404"
)

// Login is the form of the login that may pull and push. The default is a password.
type Login string

// The kinds of Login.
const (
	IdentityToken    Login = "an identity token"
	TokenAndPassword Login = "an identity token and a password"
	NoLogin          Login = "the client does not have it"
)

// A BadLogin is one that the client has besides the good one. By default there is none.
type BadLogin string

// The kinds of BadLogin.
const (
	WrongPassword BadLogin = "a wrong password"
	WrongToken    BadLogin = "a wrong identity token"
	Stranger      BadLogin = "a user without access"
	Reader        BadLogin = "a user who may only pull"
)

// A Refusal is a way to turn a request down.
type Refusal string

// The kinds of Refusal.
const (
	BadRequest  Refusal = "400"
	NoChallenge Refusal = "401 without a challenge"
	Forbidden   Refusal = "403"
	Hidden      Refusal = "404 NAME_UNKNOWN"
)

// Schemes says which challenges are offered, and which work. The default is Bearer.
type Schemes string

// The kinds of Schemes.
const (
	Basic            Schemes = "Basic"
	UnannouncedBasic Schemes = "none is offered, and Basic works"
	BasicAndBearer   Schemes = "Basic, then Bearer; both work"
	BearerAndBasic   Schemes = "Bearer, then Basic; both work"
	FalseBasicFirst  Schemes = "Basic, then Bearer; only Bearer works"
	FalseBasicLast   Schemes = "Bearer, then Basic; only Bearer works"
	FalseBearerLast  Schemes = "Basic, then Bearer; only Basic works, and the realm is 404"
)

// Spelling is how a challenge is written.
type Spelling string

// The kinds of Spelling.
const (
	LowerCase    Spelling = "schemes in lower case"
	UpperCase    Spelling = "schemes and parameter names in upper case"
	Spaces       Spelling = "spaces and tabs around commas"
	SpacedEquals Spelling = "spaces around equals signs"
	Unquoted     Spelling = "no quotes around the service"
	LastComma    Spelling = "a comma at the end"
)

// Parameters says what a Bearer challenge holds. The default is realm, service and scope.
type Parameters string

// The kinds of Parameters.
const (
	RealmLast    Parameters = "the realm comes last"
	NoService    Parameters = "no service"
	EmptyFirst   Parameters = "an empty parameter comes first"
	AwkwardExtra Parameters = "an extra parameter holds commas, quotes and a realm"
)

// Scope is the scope that a challenge names. The default is the one that the
// request needs, and none at /v2/.
type Scope string

// The kinds of Scope.
const (
	NoScope          Scope = "none"
	EmptyScope       Scope = "empty"
	PlaceholderScope Scope = "that of another repository, which is not needed"
	OpaqueScope      Scope = "one word, which a token needs in place of the usual scope"
	TwoScopes        Scope = "the usual one and a second, which a token needs too"
)

// A Place is where the registry sends its client. By default the realm is on the
// registry's host, and nothing is redirected.
type Place string

// The kinds of Place.
const (
	SameHost       Place = "the same host"
	OtherPort      Place = "another port"
	Subdomain      Place = "a subdomain"
	OtherHost      Place = "another host"
	SameHostHTTP   Place = "the same host, over HTTP"
	OtherHostHTTP  Place = "another host, over HTTP"
	PrivateAddress Place = "a private address"
	Loopback       Place = "localhost"
	LinkLocal      Place = "a link-local address"
)

// TokenForms says which requests the token endpoint takes. By default it takes
// GET, and POST with a password or a refresh token.
type TokenForms string

// The kinds of TokenForms.
const (
	OnlyGet         TokenForms = "only GET"
	OnlyPost        TokenForms = "only POST"
	NoPasswordGrant TokenForms = "GET, and POST with a refresh token"
	GetIgnoresLogin TokenForms = "POST; GET gives an anonymous token whatever the login"
)

// TokenField names the token in an answer. By default GET has "token", and POST "access_token".
type TokenField string

// The kinds of TokenField.
const (
	FieldToken       TokenField = "token"
	FieldAccessToken TokenField = "access_token"
	FieldBoth        TokenField = "token and access_token"
)

// Manifest is what the tag points at. The default is a Docker image.
type Manifest string

// The kinds of Manifest.
const (
	OCIImage   Manifest = "an OCI image"
	OCIIndex   Manifest = "an OCI index"
	DockerList Manifest = "a Docker manifest list"
)

// Accept says what the registry demands of the Accept header. By default it ignores it.
type Accept string

// The kinds of Accept.
const (
	NeedsWildcard  Accept = "406 unless it has */*"
	NeedsType      Accept = "404 unless it names the manifest's type"
	NeedsTypeFirst Accept = "404 unless its first line names the manifest's type"
)

// Headers says what is odd about the headers of a manifest.
type Headers string

// The kinds of Headers.
const (
	NoDigestOnHead Headers = "HEAD has no digest"
	NoDigest       Headers = "neither HEAD nor GET has a digest"
	NoLength       Headers = "no Content-Length"
	TypeHasCharset Headers = "the Content-Type has a charset"
)

// RedirectStyle says who checks the credential of a read that is redirected. By
// default the registry does, and then gives a signed URL that needs none.
type RedirectStyle string

// The kinds of RedirectStyle.
const (
	TargetChecks RedirectStyle = "only the target checks the credential"
	BothCheck    RedirectStyle = "the registry and the target both check the credential"
)

// Location is the form of an upload's URL. The default is a path under the repository.
type Location string

// The kinds of Location.
const (
	AbsoluteURL   Location = "an absolute URL"
	ExplicitPort  Location = "an absolute URL that names the port, even 443"
	QueryID       Location = "/upload?id=N"
	ChangingQuery Location = "a query that changes with each step"
	ChangingPath  Location = "a path outside /v2/ that changes with each step"
	SignedUpload  Location = "a signed URL at another host"
)

// Mounts says what becomes of a request to mount a blob. By default it is
// honoured if the client may pull the blob, and otherwise opens an upload.
type Mounts string

// The kinds of Mounts.
const (
	MountIgnored  Mounts = "it opens an upload"
	MountChecked  Mounts = "it is refused unless the client may pull the source"
	MountRejected Mounts = "400"
)

// A Step is a kind of request.
type Step string

// The kinds of Step.
const (
	AtPing          Step = "the ping"
	AtToken         Step = "a token request"
	AtManifestRead  Step = "a read of a manifest"
	AtBlobCheck     Step = "a HEAD of a blob"
	AtBlobRead      Step = "a GET of a blob"
	AtUploadStart   Step = "the start of an upload"
	AtChunk         Step = "a chunk of an upload"
	AtCommit        Step = "the commit of an upload"
	AtManifestWrite Step = "a PUT of a manifest"
)

// A Fault is a way in which a request fails for a while. The default is an error status.
type Fault string

// The kinds of Fault.
const (
	Reset   Fault = "the connection is reset"
	Closed  Fault = "the connection is closed without an answer"
	Refused Fault = "the connection is refused"
	CutBody Fault = "the response's body is cut short"
	Slow    Fault = "one commit takes 35 s"
)

// String lists the fields that are set, one on each line.
func (s Spec) String() string {
	var lines []string
	for field, value := range reflect.ValueOf(s).Fields() {
		if !value.IsZero() {
			lines = append(lines, fmt.Sprintf("\t%s: %v", field.Name, value))
		}
	}
	if lines == nil {
		return "\tan ordinary registry"
	}
	return strings.Join(lines, "\n")
}

// Simplify unsets every field that it can while stillFails holds.
func (s Spec) Simplify(stillFails func(Spec) bool) Spec {
	for before := (Spec{}); before != s; {
		before = s
		for i := range reflect.TypeFor[Spec]().NumField() {
			simpler := s
			reflect.ValueOf(&simpler).Elem().Field(i).SetZero()
			if simpler != s && stillFails(simpler) {
				s = simpler
			}
		}
	}
	return s
}
