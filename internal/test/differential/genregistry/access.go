package genregistry

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// The actions of a scope.
const (
	pull = "pull"
	push = "push"
)

// A grant is what a request's credential stands for.
type grant struct {
	user    string
	isToken bool
	scopes  []string // These are the ones that the token was asked for.
	expires time.Time
}

type credentialState int

const (
	missing credentialState = iota // There is none, or one that the registry does not know.
	expired
	valid
)

func bearerToken(req *http.Request) string {
	token, _ := strings.CutPrefix(req.Header.Get("Authorization"), "Bearer ")
	return token
}

func (r *Registry) identify(req *http.Request) (grant, credentialState) {
	if user, password, ok := req.BasicAuth(); ok && r.spec.takesBasic() && isPassword(user, password) {
		return grant{user: user}, valid
	}
	g, ok := r.tokens[bearerToken(req)]
	switch {
	case !ok:
		return grant{}, missing
	case time.Now().After(g.expires):
		return grant{}, expired
	}
	return g, valid
}

// needsNothing reports whether the action is allowed whatever the Authorization header says.
func (s Spec) needsNothing(action string) bool {
	pullIsFree := s.Access == Public || (s.Access == PublicWithToken && !s.takesBearer())
	return s.Access == Open || (action == pull && pullIsFree)
}

func (s Spec) userMay(user, action string) bool {
	return user == owner || (action == pull && (user == reader || s.Access != ""))
}

// covers reports whether g was asked for with the scopes that the action needs.
func (s Spec) covers(g grant, repo, action string) bool {
	if !g.isToken {
		return true
	}
	hasExtra := slices.Contains(g.scopes, extraScope)
	hasUsual := slices.ContainsFunc(g.scopes, func(scope string) bool {
		actions, ok := strings.CutPrefix(scope, "repository:"+repo+":")
		return ok && slices.Contains(strings.Split(actions, ","), action)
	})
	switch s.Scope {
	case OpaqueScope:
		return hasExtra
	case TwoScopes:
		return hasExtra && hasUsual
	default:
		return hasUsual
	}
}

func (r *Registry) allows(req *http.Request, repo, action string) bool {
	s := r.spec
	g, state := r.identify(req)
	return s.needsNothing(action) || (state == valid && s.userMay(g.user, action) && s.covers(g, repo, action))
}

// admit reports whether the request may go on. If not, it has written the refusal.
func (r *Registry) admit(w http.ResponseWriter, req *http.Request, repo, action string) bool {
	s := r.spec
	scope := "repository:" + repo + ":" + pull
	if action == push {
		scope += "," + push
	}
	if s.EmptyNeedsPush && !s.needsNothing(action) && len(r.repository(repo).manifests) == 0 {
		action = push // The challenge does not tell.
	}
	if r.allows(req, repo, action) {
		return true
	}
	switch g, state := r.identify(req); {
	case state == missing:
		r.refuse(w, req, s.WithoutLogin, s.challenges(scope, ""))
	case state == expired:
		r.refuse(w, req, s.ExpiredToken, s.challenges(scope, "invalid_token"))
	case !s.userMay(g.user, action):
		r.refuse(w, req, s.WithoutAccess, s.challenges(scope, "insufficient_scope"))
	default:
		r.refuse(w, req, "", s.challenges(scope, "insufficient_scope"))
	}
	return false
}

func (r *Registry) refuse(w http.ResponseWriter, req *http.Request, how Refusal, challenges []string) {
	message := "access is refused" + r.repeatSecrets(req)
	switch how {
	case BadRequest:
		writeError(w, http.StatusBadRequest, "UNKNOWN", message)
	case Forbidden:
		writeError(w, http.StatusForbidden, "DENIED", message)
	case Hidden:
		writeError(w, http.StatusNotFound, "NAME_UNKNOWN", "there is no such repository")
	case NoChallenge:
		writeError(w, http.StatusUnauthorized, "UNAUTHORIZED", message)
	default:
		for _, challenge := range challenges {
			w.Header().Add("WWW-Authenticate", challenge)
		}
		writeError(w, http.StatusUnauthorized, "UNAUTHORIZED", message)
	}
}

// repeatSecrets returns what a careless server adds to its error message.
func (r *Registry) repeatSecrets(req *http.Request) string {
	if !r.spec.RepeatsSecrets {
		return ""
	}
	_, password, _ := req.BasicAuth()
	secret := password + req.PostFormValue("password") + req.PostFormValue("refresh_token")
	return fmt.Sprintf(" for %q (%s) in %s", secret, secret, req.Header.Get("Authorization"))
}
