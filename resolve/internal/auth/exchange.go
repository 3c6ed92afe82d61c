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

	"github.com/ctxchain/ctxchain/internal/rank"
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
func (t *Transport) requestToken(req *http.Request, m *method) answer {
	forms := t.only
	if forms == nil {
		forms = t.tokenForms()
		if preferred, ok := t.Registry.Cache.logins.forms.Get(t.loginKey(m)); ok {
			forms = slices.Insert(slices.DeleteFunc(forms, func(f tokenForm) bool { return f == preferred }), 0, preferred)
		}
	}
	_, password := userAndPassword(t.Credential)
	var failures []*verdict.Failure
	var cause *verdict.Failure
	for i, form := range forms {
		got := t.askBy(req, m, form)
		if got.token != nil {
			got.token.form = form
			if password == "" && cause != nil && cause.Refused() { // a GET without a password may be taken for anonymous access
				got.token.doubt = cause
			}
			return answer{token: got.token, from: m, untried: forms[i+1:]}
		}
		f := got.failure
		failures = append(failures, f)
		cause, _ = rank.Best(failures, rankForm)
		switch denied := f.Status == http.StatusUnauthorized || f.Status == http.StatusForbidden; {
		case denied && form != byRefreshToken: // most likely the password is wrong, and other credentials come first
			return answer{failure: cause, untried: forms[i+1:]}
		case f.Status == 0, f.Err.RetryAfter > 0, f.Reason == keychain.RateLimited, f.Retry && form == byRefreshToken && len(forms) == 2:
			return answer{failure: cause}
		}
	}
	return answer{failure: cause}
}

// rankForm says how well the failure of one form explains that there is no token.
func rankForm(f *verdict.Failure) rank.Rank {
	switch {
	case f.Status == http.StatusNotFound, f.Status == http.StatusMethodNotAllowed, f.Status == http.StatusNotImplemented:
		return rank.Unsupported
	case f.Status == http.StatusOK, f.Status == http.StatusBadRequest && f.Code == "":
		return rank.Unexplained
	case f.Refused():
		return rank.LoginRefused
	}
	return rank.RegistryMayPass
}

// askBy asks for a token by one form.
func (t *Transport) askBy(req *http.Request, m *method, form tokenForm) answer {
	var grant url.Values
	switch user, password := userAndPassword(t.Credential); {
	case form == byRefreshToken:
		return t.refresh(req, m)
	case form == byPassword && user == "": // containerd takes a secret without a user for a refresh token
		grant = refreshGrant(password)
	case form == byPassword:
		grant = url.Values{"grant_type": {"password"}, "username": {user}, "password": {password}}
	}
	got, _ := t.exchange(req, m, grant)
	return got
}

func refreshGrant(refreshToken string) url.Values {
	return url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refreshToken}}
}

// exchange makes one token request: a POST of the grant if there is one, or else
// a GET. It also returns the refresh token of the response.
func (t *Transport) exchange(onBehalfOf *http.Request, m *method, grant url.Values) (_ answer, refreshToken string) {
	req := t.tokenRequest(onBehalfOf, m, grant)
	asked := time.Now().Round(0)       // the monotonic clock stops while a laptop sleeps
	resp, err := t.Next.RoundTrip(req) //nolint:bodyclose // the retry layer or Explain has read and closed it
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return answer{failure: t.Explainer().Explain(resp, err)}, ""
	}
	var response struct {
		Token        string          `json:"token"`
		AccessToken  string          `json:"access_token"`
		RefreshToken string          `json:"refresh_token"`
		ExpiresIn    json.RawMessage `json:"expires_in"` // a number, which some servers quote
	}
	body := verdict.Content(resp)
	decode := func() { _ = json.NewDecoder(bytes.NewReader(body)).Decode(&response) } // what matters is whether it has a token
	if t.Registry.Cache.pacer.Pace(req.Context(), t.Tenant, len(body), decode) != nil {
		return answer{failure: verdict.Interrupted(req)}, ""
	}
	if t.Session != nil && grant != nil && response.AccessToken == "" && response.Token != "" {
		failure := verdict.Malformed("the token endpoint answers a POST with token alone, and " + t.Session.Rules.Name + " reads only access_token there")
		failure.Status = http.StatusOK
		return answer{failure: failure.WithReason(keychain.Blocked).WithHint("have the token endpoint send access_token too, or answer a POST with 404")}, ""
	}
	got := &token{value: strings.TrimSpace(cmp.Or(response.AccessToken, response.Token)), renewAt: asked.Add(defaultTokenLife * 3 / 4)}
	if got.value == "" || strings.ContainsFunc(got.value, unicode.IsControl) {
		failure := verdict.Malformed("the token endpoint's response holds no token")
		failure.Next, failure.Status = verdict.NextCredential, http.StatusOK
		return answer{failure: failure}, ""
	}
	if seconds, _ := strconv.ParseFloat(strings.Trim(string(response.ExpiresIn), `"`), 64); seconds > 0 {
		got.renewAt = asked.Add(time.Duration(min(seconds, maxTokenLife.Seconds())*float64(time.Second)) * 3 / 4)
	}
	if verdict.LeftOrigin(resp.Request) && !t.anonymous() {
		got.doubt = verdict.TokenRedirected
	}
	return answer{token: got}, response.RefreshToken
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
		if login := t.loginForGET(); login != "" {
			req.Header.Set("Authorization", "Basic "+login)
		}
		return req
	}

	parameters.Set("client_id", clientID)
	body := parameters.Encode()
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(body)), nil }
	req.Method, req.Body, req.ContentLength = http.MethodPost, io.NopCloser(strings.NewReader(body)), int64(len(body))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return req
}
