package keychaintest

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
)

// AWS is a fake of the AWS APIs that lead to an ECR login, in every partition. The
// embedded Issuer issues ECR tokens, which last twelve hours. An identity is named
// by its ARN. The fake checks a request's access key, session token and signing
// scope, but not its signature.
//
// Its methods are safe for concurrent use.
type AWS struct {
	*Issuer
	// STS serves AssumeRole and AssumeRoleWithWebIdentity.
	STS *Server
	// ECR serves GetAuthorizationToken, for ECR Public too.
	ECR *Server
	// IMDS is the instance metadata service, and PodIdentity the EKS Pod Identity
	// agent. Both are nil unless Network.EKS made this fake.
	IMDS, PodIdentity *Server
	// ECS is the credentials endpoint of a task. It is nil unless Network.ECS made
	// this fake.
	ECS *Server
	// SSO serves the portal of IAM Identity Center, and SSOOIDC renews its access
	// tokens. See SSOLogin.
	SSO, SSOOIDC *Server
	// SignIn renews the logins that "aws login" makes. See ConsoleLogin.
	SignIn *Server
	// Role is the ARN of the role that Network.EKS gave the pod, or Network.ECS the task.
	Role string

	network       *Network
	sessions      *Issuer                                  // issues session tokens and IMDS tokens
	trusts        syncMap[trust, string]                   // the token audience that each trust requires; "-" for none
	devices       syncMap[string, mfaDevice]               // by the ARN of the role that requires each
	refreshTokens syncMap[string, *atomic.Pointer[string]] // the ARN that each is for; nil once it has been used
}

// An mfaDevice always shows the same code.
type mfaDevice struct {
	serial, code string
}

// AWS adds STS, ECR and the login APIs to the network. Unlike EKS, it gives the process no AWS
// identity.
func (n *Network) AWS() *AWS {
	a := &AWS{Issuer: newIssuer(12 * time.Hour), network: n, sessions: newIssuer(time.Hour)}
	a.STS = n.Serve(http.HandlerFunc(a.serveSTS), "sts.*-*-*", "sts-fips.*", "sts.amazonaws.com")
	a.ECR = n.Serve(http.HandlerFunc(a.serveECR), "api.ecr.*", "api.ecr-*", "ecr.*-*-*", "ecr-fips.*", "ecr-public.*.api.aws")
	a.SSO = n.Serve(http.HandlerFunc(a.serveSSO), "portal.sso.*-*-*")
	a.SSOOIDC = n.Serve(http.HandlerFunc(a.serveSSOOIDC), "oidc.*-*-*.amazonaws.*")
	a.SignIn = n.Serve(http.HandlerFunc(a.serveSignIn), "*.signin.aws.amazon.com", "*.signin.amazonaws*")
	return a
}

// Registry adds an ECR registry, private or public. It accepts the tokens that
// this fake issued for the registry's region. The pod's Role may pull from every
// repository.
func (a *AWS) Registry(host string) *Registry {
	where, _ := cloudhost.ECR(host)
	audience := where.Region
	if where.Public {
		audience = "public"
	}
	r := a.network.registry(host, RegistryOptions{Basic: !where.Public}, vendorRules{ecr: true, login: func(_, user, password string) (claims, bool) {
		c, ok := a.verify(password, audience)
		return c, ok && user == "AWS"
	}})
	if a.Role != "" {
		r.Allow(a.Role, "*", CanPull)
	}
	return r
}

// Keys returns static keys for the identity with this ARN.
func (a *AWS) Keys(arn string) (accessKeyID, secretAccessKey string) {
	return "AKIA" + hex.EncodeToString([]byte(arn)), a.sessions.sign(arn)
}

// Principal returns the ARN that an ECR password or an access key ID belongs to, or
// "" if it is neither.
func (a *AWS) Principal(credential string) string {
	return cmp.Or(a.Issuer.Principal(credential), keyOwner(credential))
}

// keyOwner returns the ARN that Keys has put in an access key ID, or "".
func keyOwner(accessKeyID string) string {
	arn, err := hex.DecodeString(accessKeyID[min(len(accessKeyID), len("AKIA")):])
	if err != nil || !strings.HasPrefix(string(arn), "arn:") {
		return ""
	}
	return string(arn)
}

// Trust lets subject assume a role. For AssumeRoleWithWebIdentity, subject is a
// ServiceAccountSubject and its token must be for audience. For AssumeRole,
// subject is the caller's ARN and audience is empty.
func (a *AWS) Trust(roleARN, subject, audience string) {
	a.trusts.set(trust{roleARN, subject}, cmp.Or(audience, "-"))
}

// RequireMFA makes AssumeRole refuse the role unless it is given this device's
// serial number and code.
func (a *AWS) RequireMFA(roleARN, serial, code string) {
	a.devices.set(roleARN, mfaDevice{serial, code})
}

// session returns temporary keys for arn, in the format of IMDS and the Pod
// Identity agent.
func (a *AWS) session(arn string) jsonObject {
	id, secret := a.Keys(arn)
	token, issued := a.sessions.issue(claims{Subject: arn, Audience: audiences{"aws"}})
	return jsonObject{
		"Code": "Success", "AccessKeyId": "ASIA" + id[4:], "SecretAccessKey": secret, "Token": token,
		"Expiration": issued.expiry().UTC().Format(time.RFC3339),
	}
}

// signer returns the identity that signed r for service, and the region that it
// signed for. The ARN is empty if the keys are not valid in that partition, or if
// they are temporary (ASIA...) and lack a valid session token. See
// https://docs.aws.amazon.com/AmazonS3/latest/API/sigv4-auth-using-authorization-header.html.
func (a *AWS) signer(r *http.Request, service string) (arn, region string) {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	scope := strings.Split(credential, "/") // key, date, region, service
	if len(scope) < 5 || scope[3] != service {
		return "", ""
	}
	arn, region = keyOwner(scope[0]), scope[2]
	session, live := a.sessions.verify(r.Header.Get("X-Amz-Security-Token"), "aws")
	if !inPartition(arn, cmp.Or(regionOf(r.Host), region)) || (strings.HasPrefix(scope[0], "ASIA") && (!live || session.Subject != arn)) {
		return "", region
	}
	return arn, region
}

// regionOf returns the region in an API's host name, or "" if there is none, as in
// the loopback address from Server.URL.
func regionOf(host string) string {
	for label := range strings.SplitSeq(host, ".") {
		if cloudhost.AWSPartition(label) != "" {
			return label
		}
	}
	return ""
}

// inPartition reports whether arn is in the partition of region. An empty region
// allows any.
func inPartition(arn, region string) bool {
	return region == "" || strings.HasPrefix(arn, "arn:"+cloudhost.AWSPartition(region)+":")
}

// serveECR serves GetAuthorizationToken. See
// https://docs.aws.amazon.com/AmazonECR/latest/APIReference/API_GetAuthorizationToken.html.
func (a *AWS) serveECR(w http.ResponseWriter, r *http.Request) {
	public := strings.HasPrefix(r.Header.Get("X-Amz-Target"), "SpencerFrontendService.")
	service := "ecr"
	if public {
		service = "ecr-public"
	}
	arn, region := a.signer(r, service)
	if arn == "" {
		writeJSON(w, http.StatusBadRequest, jsonObject{"__type": "UnrecognizedClientException", "message": "The security token included in the request is invalid."})
		return
	}
	if public {
		region = "public"
	}
	password, issued := a.issue(claims{Subject: arn, Audience: audiences{region}})
	data := jsonObject{"authorizationToken": base64.StdEncoding.EncodeToString([]byte("AWS:" + password)), "expiresAt": issued.Expires}
	if public {
		writeJSON(w, http.StatusOK, jsonObject{"authorizationData": data})
		return
	}
	// Like ECR, name the registry of the caller's own account, though the token works for others.
	_, account, _ := strings.Cut(arn, "::")
	data["proxyEndpoint"] = fmt.Sprintf("https://%.12s.dkr.ecr.%s.amazonaws.com", account, region)
	writeJSON(w, http.StatusOK, jsonObject{"authorizationData": []jsonObject{data}})
}

// serveSTS serves AssumeRole and AssumeRoleWithWebIdentity. See
// https://docs.aws.amazon.com/STS/latest/APIReference/API_AssumeRoleWithWebIdentity.html.
func (a *AWS) serveSTS(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, code, message string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error><RequestId>%d</RequestId></ErrorResponse>", code, message, time.Now().UnixNano())
	}
	action, role := r.PostFormValue("Action"), r.PostFormValue("RoleArn")
	web := readClaims(r.PostFormValue("WebIdentityToken"))
	subject := web.Subject
	if action == "AssumeRole" {
		subject, _ = a.signer(r, "sts")
	}
	switch audience := a.trusts.get(trust{role, subject}); {
	case !inPartition(role, regionOf(r.Host)):
		refuse(http.StatusBadRequest, "InvalidIdentityToken", "No OpenIDConnect provider found in your account for this issuer")
	case audience == "":
		refuse(http.StatusForbidden, "AccessDenied", "Not authorized to perform sts:"+action)
	case a.devices.get(role) != mfaDevice{r.PostFormValue("SerialNumber"), r.PostFormValue("TokenCode")}:
		refuse(http.StatusForbidden, "AccessDenied", "MultiFactorAuthentication failed with invalid MFA one time pass code.")
	case action != "AssumeRole" && time.Now().After(web.expiry()):
		refuse(http.StatusBadRequest, "ExpiredTokenException", "Token expired")
	case action != "AssumeRole" && !web.validFor(audience):
		refuse(http.StatusBadRequest, "InvalidIdentityToken", "Incorrect token audience")
	default:
		s := a.session(role)
		fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey>"+
			"<SessionToken>%s</SessionToken><Expiration>%s</Expiration></Credentials></%[1]sResult></%[1]sResponse>",
			action, s["AccessKeyId"], s["SecretAccessKey"], s["Token"], s["Expiration"])
	}
}
