package auth

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/pace"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	defaultTokenLife = time.Minute // https://distribution.github.io/distribution/spec/auth/token/#token-response-fields
	maxTokenLife     = 12 * time.Hour
	clientID         = "ctxchain"
)

// A tokenForm is one way to ask a token endpoint. Few take all of them.
type tokenForm uint8

const (
	// byGET sends the login, if any, in a Basic header:
	// https://distribution.github.io/distribution/spec/auth/token/#requesting-a-token.
	byGET tokenForm = iota
	// byPassword and byRefreshToken are OAuth grants, by POST:
	// https://distribution.github.io/distribution/spec/auth/oauth/#getting-a-token.
	byPassword
	byRefreshToken
)

// A tokenFailure is why a token endpoint gave no token.
type tokenFailure struct {
	*verdict.Failure
	untried []tokenForm
}

// tokenForms returns the forms that the credential allows, the usual one first.
func (t *Transport) tokenForms() []tokenForm {
	switch _, password := userAndPassword(t.Credential); {
	case t.Credential.IdentityToken != "" && password != "":
		return []tokenForm{byRefreshToken, byGET, byPassword}
	case t.Credential.IdentityToken != "":
		return []tokenForm{byRefreshToken, byGET}
	case password != "":
		return []tokenForm{byGET, byPassword}
	}
	return []tokenForm{byGET}
}

// requestToken asks the token endpoint of m by one form after another, for as
// long as its failure may be about the form.
func (t *Transport) requestToken(req *http.Request, m *method) (*token, *tokenFailure) {
	forms := t.only
	if forms == nil {
		forms = t.preferredFirst(m, t.tokenForms())
	}
	var cause *verdict.Failure
	for i, form := range forms {
		got, failure := t.askBy(req, m, form)
		if failure == nil {
			got.untried = forms[i+1:]
			return got, nil
		}
		if cause == nil || telling(failure) > telling(cause) {
			cause = failure
		}
		switch denied := failure.Status == http.StatusUnauthorized || failure.Status == http.StatusForbidden; {
		case denied && form != byRefreshToken: // most likely the password is wrong, and other credentials come first
			return nil, &tokenFailure{cause, forms[i+1:]}
		case failure.Status == 0, failure.Err.RetryAfter > 0, failure.Reason == keychain.RateLimited:
			return nil, &tokenFailure{Failure: cause}
		case failure.Retry && form == byRefreshToken && len(forms) == 2: // a GET without a password may be taken as anonymous
			return nil, &tokenFailure{Failure: cause}
		}
	}
	return nil, &tokenFailure{Failure: cause}
}

// telling says how well the failure of one form explains that there is no token. The higher, the better.
func telling(f *verdict.Failure) int {
	switch {
	case f.Status == http.StatusNotFound, f.Status == http.StatusMethodNotAllowed, f.Status == http.StatusNotImplemented:
		return 0 // it does not know the form
	case f.Status == http.StatusOK, f.Status == http.StatusBadRequest && f.Code == "":
		return 1
	case f.Refused():
		return 2
	}
	return 3
}

// askBy asks for a token by one form.
func (t *Transport) askBy(req *http.Request, m *method, form tokenForm) (*token, *verdict.Failure) {
	var grant url.Values
	switch user, password := userAndPassword(t.Credential); {
	case form == byRefreshToken:
		return t.refresh(req, m)
	case form == byPassword && user == "": // containerd takes a secret without a user for a refresh token
		grant = refreshGrant(password)
	case form == byPassword:
		grant = url.Values{"grant_type": {"password"}, "username": {user}, "password": {password}}
	}
	got, _, failure := t.exchange(req, m, form, grant)
	return got, failure
}

func refreshGrant(refreshToken string) url.Values {
	return url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refreshToken}}
}

// exchange makes one token request: a POST of the grant if there is one, or else
// a GET. It also returns the refresh token of the response.
func (t *Transport) exchange(onBehalfOf *http.Request, m *method, form tokenForm, grant url.Values) (*token, string, *verdict.Failure) {
	req := t.tokenRequest(onBehalfOf, m, grant)
	if login := t.loginForGET(); grant == nil && login != "" {
		req.Header.Set("Authorization", "Basic "+login)
		t.Secrets.add(login)
	}
	asked := time.Now().Round(0)       // the monotonic clock stops while a laptop sleeps
	resp, err := t.Next.RoundTrip(req) //nolint:bodyclose // Explain and Content each read and close it
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return nil, "", t.Explainer().Explain(resp, err)
	}
	body, failure := verdict.Content(resp)
	if failure != nil {
		return nil, "", failure
	}

	var response struct {
		Token        string          `json:"token"`
		AccessToken  string          `json:"access_token"`
		RefreshToken string          `json:"refresh_token"`
		ExpiresIn    json.RawMessage `json:"expires_in"` // a number, which some servers quote
	}
	var value string
	decode := func() {
		_ = json.NewDecoder(bytes.NewReader(body)).Decode(&response) // whatever is wrong with it, what matters is whether it has a token
		if value = strings.TrimSpace(cmp.Or(response.AccessToken, response.Token)); strings.ContainsFunc(value, unicode.IsControl) {
			value = ""
		}
	}
	if len(body) <= pace.Ordinary {
		decode()
	} else if t.Registry.Cache.pacer.Do(req.Context(), t.Tenant, decode) != nil {
		return nil, "", verdict.Interrupted(req.Context(), req)
	}
	if value == "" {
		failure = verdict.Malformed("the token endpoint's response holds no token")
		failure.Next, failure.Status = verdict.NextCredential, http.StatusOK
		return nil, "", failure
	}
	life := defaultTokenLife
	if seconds, _ := strconv.ParseFloat(strings.Trim(string(response.ExpiresIn), `"`), 64); seconds > 0 {
		life = time.Duration(min(seconds, maxTokenLife.Seconds()) * float64(time.Second))
	}
	return &token{header: "Bearer " + value, renewAt: asked.Add(life * 3 / 4), method: m, form: form}, response.RefreshToken, nil
}

// loginForGET puts an identity token in the place of a missing password, as containerd does.
func (t *Transport) loginForGET() string {
	user, password := userAndPassword(t.Credential)
	return basicValue(&authn.AuthConfig{Username: user, Password: cmp.Or(password, t.Credential.IdentityToken)})
}

func (t *Transport) tokenRequest(onBehalfOf *http.Request, m *method, grant url.Values) *http.Request {
	realm, _ := url.Parse(m.realm) // offeredBy has checked it
	realm.User = nil
	req := newRequest(m.referral.Mark(verdict.ForToken(onBehalfOf.Context())), onBehalfOf, http.MethodGet, realm)
	// Some registries read only the first scope, so the ones that they asked for lead.
	scopes := slices.Concat(strings.Fields(m.extraScopes), t.Scopes)

	parameters := grant
	if grant == nil {
		parameters = realm.Query()
		parameters["scope"] = append(parameters["scope"], scopes...)
	} else if len(scopes) > 0 {
		parameters.Set("scope", strings.Join(scopes, " "))
	}
	if m.service != "" {
		parameters.Set("service", m.service)
	}
	if grant == nil {
		realm.RawQuery = parameters.Encode()
		return req
	}

	parameters.Set("client_id", clientID)
	body := parameters.Encode()
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(body)), nil }
	req.Method, req.Body, req.ContentLength = http.MethodPost, io.NopCloser(strings.NewReader(body)), int64(len(body))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return req
}
