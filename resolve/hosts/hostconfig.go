package hosts

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// A hostConfig is an entry under configs, in registries.yaml or in containerd's config.toml.
type hostConfig struct {
	Auth *hostAuth `yaml:"auth" toml:"auth"`
	TLS  *hostTLS  `yaml:"tls" toml:"tls"`
}

// A hostAuth is a host's login, in one of three forms.
type hostAuth struct {
	Username      string `yaml:"username" toml:"username"`
	Password      string `yaml:"password" toml:"password"`
	Auth          string `yaml:"auth" toml:"auth"`
	IdentityToken string `yaml:"identity_token" toml:"identitytoken"`
}

// A hostTLS holds a host's TLS settings.
type hostTLS struct {
	CAFile     string `yaml:"ca_file" toml:"ca_file"`
	CertFile   string `yaml:"cert_file" toml:"cert_file"`
	KeyFile    string `yaml:"key_file" toml:"key_file"`
	SkipVerify bool   `yaml:"insecure_skip_verify" toml:"insecure_skip_verify"`
}

// settings returns the entry that a file has under key, or nil if it is empty. Each error begins with the key that is wrong.
func (config hostConfig) settings(path, key string) (*route.Settings, error) {
	if config == (hostConfig{}) {
		return nil, nil
	}
	login, loginErr := cmp.Or(config.Auth, new(hostAuth)).login()
	tls, dir := cmp.Or(config.TLS, new(hostTLS)), filepath.Dir(path)
	settings := &route.Settings{Login: login, LoginSource: fmt.Sprintf("%s (%s)", path, key), SkipVerify: tls.SkipVerify}
	var pairErr error
	if (tls.CertFile == "") != (tls.KeyFile == "") {
		pairErr = errors.New("tls: cert_file and key_file must be set together")
	}
	caErr := trustFile(settings, relativeTo(dir, tls.CAFile))
	certErr := present(settings, relativeTo(dir, tls.CertFile), relativeTo(dir, tls.KeyFile))
	return settings, cmp.Or(loginErr, in("tls.ca_file", caErr), pairErr, in("tls.cert_file", certErr))
}

// login picks among the three forms in containerd's order. It returns nil if none is set.
func (a *hostAuth) login() (*authn.AuthConfig, error) {
	switch {
	case a.Username != "":
		return &authn.AuthConfig{Username: a.Username, Password: a.Password}, nil
	case a.IdentityToken != "":
		return &authn.AuthConfig{IdentityToken: a.IdentityToken}, nil
	case a.Auth == "":
		return nil, nil
	}
	decoded, err := base64.StdEncoding.DecodeString(a.Auth)
	username, password, ok := strings.Cut(string(decoded), ":")
	if err != nil || !ok {
		return nil, errors.New("auth.auth: not the base64 of username:password")
	}
	return &authn.AuthConfig{Username: username, Password: password}, nil
}
