package ecr

import (
	"strings"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// A service is an AWS API, by the name that errors give it.
type service string

const (
	serviceECR       service = "ECR"
	serviceECRPublic service = "ECR Public"
	serviceSTS       service = "STS"
	serviceSSO       service = "SSO"
	serviceSignIn    service = "AWS Sign-In"
)

// An apiCall is a call to ECR or STS, whose region the registry may have decided.
type apiCall struct {
	service  service
	region   string
	identity string
}

// failure explains a call that failed. denied is the hint for a missing permission.
func (f *fetch) failure(call apiCall, failed *cloud.Failed, denied string) *keychain.Error {
	name := string(call.service) + " in " + call.region
	e := cloud.Advise(f.api.Failure(failed, name, call.identity), denied)
	badKeys := false // every region would refuse them
	switch code, message := failed.Problem(); {
	case failed.Unsent():
		e = cloud.Invalid(name+" cannot be called: "+f.api.Quote(failed.Err.Error()), "check the AWS region, endpoint, FIPS and dual-stack settings")
	case isUnknownKeys(failed):
		e.Hint = "check that the keys exist, and that their account is of this partition and has this region enabled"
	case code == "ExpiredToken", code == "ExpiredTokenException":
		e.Hint, badKeys = "renew the keys or the token file, and check this machine's clock", true
	case code == "InvalidSignatureException", code == "SignatureDoesNotMatch":
		e.Hint, badKeys = "check the secret access key, and this machine's clock", true
	case code == "IDPCommunicationError", code == "InvalidIdentityToken" && strings.Contains(message, "retrieve verification key"):
		e.Reason, e.Hint = keychain.ProviderUnavailable, "check that AWS can reach this cluster's OIDC issuer"
	case code == "InvalidIdentityToken":
		e.Hint = "check that the role's account has an IAM OIDC provider for this cluster, with the token's audience"
	}
	if !badKeys || call.service == serviceECRPublic {
		e.TargetCaused, e.ScopeSpecific = f.targetCaused(call, failed, e.Reason), f.regional(call, e.Reason)
	}
	return e
}

// regional reports whether a failure may leave other regions' registries working.
// Each region has its own ECR. All of them use the home region's STS if there is one,
// and a role that refuses us does so in every region.
func (f *fetch) regional(call apiCall, reason keychain.Reason) bool {
	return call.service != serviceSTS || (call.region != f.config.Region && reason != keychain.ProviderDenied)
}

// targetCaused reports whether a failure is due to the registry that was asked for,
// and not to the identity.
//
// Tenants choose the registry, and with it the API that is called. Any API but that
// of the home region may not exist, or be unreachable, disabled or forbidden, while
// the identity works. Without a home region, that holds for every region.
func (f *fetch) targetCaused(call apiCall, failed *cloud.Failed, reason keychain.Reason) bool {
	elsewhere := call.region != f.config.Region || call.service == serviceECRPublic
	if failed.Unsent() || (failed.Fault != nil && failed.Fault.Unsent) {
		return elsewhere || (call.service == serviceECR && f.target.FIPS)
	}
	return elsewhere && (isUnknownKeys(failed) || (call.service != serviceSTS && reason == keychain.ProviderDenied))
}

// isUnknownKeys reports whether AWS does not know the keys in this region. That is
// also its answer in another partition, and in a region that the account has not enabled.
func isUnknownKeys(failed *cloud.Failed) bool {
	code, _ := failed.Problem()
	return code == "UnrecognizedClientException" || code == "InvalidClientTokenId" || code == "RegionDisabledException"
}
