package genregistry

import (
	"encoding/base64"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
)

// The users that the registry knows.
const (
	anonymous = ""
	owner     = "owner"
	reader    = "reader"
	stranger  = "stranger"
)

// secretMark is part of every password and token.
const secretMark = "s3cr3t"

const (
	firstRefreshToken = "refresh-" + secretMark + "-0"
	wrongPassword     = "wrong-" + secretMark + "-password"
)

// passwordOf has the characters that need care in a form, in JSON and in a Basic header.
func passwordOf(user string) string { return user + `:+ &"` + secretMark + `"=%/` }

func isPassword(user, password string) bool {
	return (user == owner || user == reader || user == stranger) && password == passwordOf(user)
}

// Logins returns the client's logins, in the order to try them.
func (s Spec) Logins() []authn.AuthConfig {
	bad := map[BadLogin]authn.AuthConfig{
		WrongPassword: {Username: owner, Password: wrongPassword},
		WrongToken:    {IdentityToken: "wrong-" + secretMark + "-token"},
		Stranger:      {Username: stranger, Password: passwordOf(stranger)},
		Reader:        {Username: reader, Password: passwordOf(reader)},
	}
	good := map[Login]authn.AuthConfig{
		"":               {Username: owner, Password: passwordOf(owner)},
		IdentityToken:    {IdentityToken: firstRefreshToken},
		TokenAndPassword: {Username: owner, Password: passwordOf(owner), IdentityToken: firstRefreshToken},
	}
	var logins []authn.AuthConfig
	for _, login := range []authn.AuthConfig{bad[s.FirstLogin], bad[s.SecondLogin], good[s.Login], bad[s.LastLogin]} {
		if login != (authn.AuthConfig{}) {
			logins = append(logins, login)
		}
	}
	return logins
}

// HasSecret reports whether text holds a password or a token, as it is or as in a Basic header.
func (s Spec) HasSecret(text string) bool {
	for _, login := range s.Logins() {
		basic := base64.StdEncoding.EncodeToString([]byte(login.Username + ":" + login.Password))
		if login.Password != "" && strings.Contains(text, basic) {
			return true
		}
	}
	return strings.Contains(text, secretMark)
}
