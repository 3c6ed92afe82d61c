package keychain

import (
	"fmt"
	"io"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/ptr"
)

const anonymousSource = "anonymous"

// A Credential is one way to log in. Printing it, or encoding it as JSON, shows no secret.
type Credential struct {
	// Config is a pointer, so that printing an enclosing struct cannot show it.
	// In the Credential that Try hands out it is never nil.
	Config *authn.AuthConfig `json:"-"`
	// Source says where it is from: "secret team-a/regcred". It is safe to log,
	// unique in a Result, and stable across fetches.
	Source string `json:"source"`
	// Expires is zero if the credential is not known to expire.
	Expires time.Time `json:"expires,omitzero"`
	// Shared is set, in the Credential that Try hands out, if it is or may be the
	// process's own identity. What a provider puts here is ignored.
	Shared bool `json:"-"`
}

// Anonymous reports whether c holds no login.
func (c Credential) Anonymous() bool {
	return c.Config == nil || *c.Config == authn.AuthConfig{}
}

// Format prints the Source, whatever the verb.
func (c Credential) Format(f fmt.State, _ rune) {
	_, _ = io.WriteString(f, c.Source)
}

// clone returns a copy through which the original cannot be changed.
func (c Credential) clone() Credential {
	c.Config = ptr.To(*c.Config)
	return c
}

// size returns the bytes of c's texts.
func (c Credential) size() int {
	config := c.Config
	return len(c.Source) + len(config.Username) + len(config.Password) + len(config.Auth) + len(config.IdentityToken) + len(config.RegistryToken)
}

func (c Credential) secrets() []string {
	return []string{c.Config.Password, c.Config.Auth, c.Config.IdentityToken, c.Config.RegistryToken}
}
