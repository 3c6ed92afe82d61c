package genregistry

import (
	"math/rand/v2"
	"time"
)

// Generate draws a registry. If it has a fault, that begins at one of the steps
// given, which should be those that the client's work is likely to reach.
//
// Most fields keep their default in any one registry. With more departures at
// once, few clients would succeed, and there would be little to compare.
func Generate(r *rand.Rand, steps []Step) Spec {
	badLogins := []BadLogin{WrongPassword, WrongToken, Stranger, Reader}
	// The harmless places are listed twice, so that the guards do not decide most cases.
	places := []Place{
		SameHost, SameHost, Subdomain, Subdomain, OtherHost, OtherHost, OtherPort,
		SameHostHTTP, OtherHostHTTP, PrivateAddress, Loopback, LinkLocal,
	}
	s := Spec{
		Host:   sometimes(r, 20, "registry.example:5000", privateHost),
		Access: sometimes(r, 25, PublicWithToken, Public, Open),
		Ping:   sometimes(r, 20, PingOK, PingOK, PingNoChallenge, PingForbidden, PingMissing),

		FirstLogin:  sometimes(r, 30, badLogins...),
		SecondLogin: sometimes(r, 10, badLogins...),
		Login:       sometimes(r, 30, IdentityToken, IdentityToken, TokenAndPassword, NoLogin),
		LastLogin:   sometimes(r, 10, badLogins...),

		WithoutLogin:   sometimes(r, 12, NoChallenge, Forbidden, Hidden),
		WithoutAccess:  sometimes(r, 50, NoChallenge, Forbidden, Hidden),
		ExpiredToken:   sometimes(r, 25, BadRequest, NoChallenge, Forbidden, Hidden),
		RepeatsSecrets: sometimes(r, 40, true),
		EmptyNeedsPush: sometimes(r, 10, true),

		Schemes: sometimes(r, 40, Basic, Basic, UnannouncedBasic, BasicAndBearer, BearerAndBasic,
			FalseBasicFirst, FalseBasicLast, FalseBearerLast),
		UnknownScheme: sometimes(r, 10, true),
		OneHeader:     sometimes(r, 20, true),
		Spelling:      sometimes(r, 30, LowerCase, UpperCase, Spaces, SpacedEquals, Unquoted, LastComma),
		Parameters:    sometimes(r, 30, RealmLast, NoService, EmptyFirst, AwkwardExtra),
		Scope:         sometimes(r, 30, NoScope, EmptyScope, PlaceholderScope, OpaqueScope, TwoScopes),

		Realm:             sometimes(r, 25, places...),
		RealmHasQuery:     sometimes(r, 10, true),
		RealmRedirects:    sometimes(r, 5, true),
		TokenForms:        sometimes(r, 35, OnlyGet, OnlyGet, OnlyPost, NoPasswordGrant, GetIgnoresLogin),
		UnsupportedStatus: sometimes(r, 70, 400, 401, 403, 405, 415, 500),
		BadLoginStatus:    sometimes(r, 40, 200, 400, 403, 404, 500),
		TokenField:        sometimes(r, 30, FieldToken, FieldAccessToken, FieldBoth, FieldBoth),
		ExpiresIn:         sometimes(r, 50, "300", "300", "60", "1", "0", "-1", "null", "86400", "9999999999999", `"300"`, "300.5"),
		Rotates:           sometimes(r, 30, true),

		Manifest:       sometimes(r, 50, OCIImage, OCIIndex, DockerList),
		Accept:         sometimes(r, 20, NeedsWildcard, NeedsType, NeedsTypeFirst),
		Headers:        sometimes(r, 20, NoDigestOnHead, NoDigest, NoLength, TypeHasCharset),
		HeadStatus:     sometimes(r, 12, 400, 403, 404, 405, 405, 501),
		ManifestsAt:    sometimes(r, 20, places...),
		BlobsAt:        sometimes(r, 30, places...),
		RedirectStyle:  sometimes(r, 35, TargetChecks, BothCheck),
		RedirectStatus: sometimes(r, 50, 301, 302, 303, 308),

		Location: sometimes(r, 70, AbsoluteURL, ExplicitPort, QueryID, ChangingQuery, ChangingPath, SignedUpload),
		Mounts:   sometimes(r, 60, MountIgnored, MountIgnored, MountChecked, MountRejected),

		FaultAt: sometimes(r, 45, steps...),
	}
	if s.FaultAt == "" {
		return s
	}
	s.Fault = sometimes(r, 45, Reset, Reset, Closed, Closed, Refused, CutBody)
	s.FaultStatus = sometimes(r, 60, 408, 429, 499, 500, 502, 504, 522)
	s.RetryAfter = sometimes(r, 15, true)
	s.FaultIsLate = sometimes(r, 50, true)
	// go-containerregistry tries again after 1 s and after 4 s, plus jitter. No
	// outage ends near those times, so the jitter does not decide a case.
	if s.Outage = sometimes(r, 35, 500*time.Millisecond, 2*time.Second, 3500*time.Millisecond); s.Outage == 0 {
		s.FaultAgain = sometimes(r, 35, 1, 1, 2)
	}
	if s.FaultAt == AtCommit && sometimes(r, 20, true) {
		s.Fault = Slow
	}
	return s
}

// sometimes returns one of the choices in percent of the calls, and otherwise the zero value.
func sometimes[T any](r *rand.Rand, percent int, choices ...T) (choice T) {
	if r.IntN(100) < percent {
		choice = choices[r.IntN(len(choices))]
	}
	return choice
}
