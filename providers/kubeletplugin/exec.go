package kubeletplugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/internal/kube"
	"github.com/ctxchain/ctxchain/providers/internal/program"
)

// The values of cacheKeyType.
const (
	imageKey    = "Image"
	registryKey = "Registry"
	globalKey   = "Global"
)

type request struct {
	Kind                      string            `json:"kind"`
	APIVersion                string            `json:"apiVersion"`
	Image                     string            `json:"image"`
	ServiceAccountToken       string            `json:"serviceAccountToken,omitempty"`
	ServiceAccountAnnotations map[string]string `json:"serviceAccountAnnotations,omitempty"`
}

type response struct {
	Kind          string  `json:"kind"`
	APIVersion    string  `json:"apiVersion"`
	CacheKeyType  string  `json:"cacheKeyType"`
	CacheDuration *string `json:"cacheDuration"`
	Auth          map[string]struct {
		Username string `json:"username"`
		Password string `json:"password"`
	} `json:"auth"`
}

// A checkedResponse is a plugin's response that has been found valid. It is never changed once it is shared.
type checkedResponse struct {
	size    int    // the bytes of its keys and logins
	host    string // the one that the plugin was asked about
	keyType string
	until   time.Time
	auth    *authfile.File
	exact   []node.Login // takes the place of auth if the plugin is exact
}

func (p *plugin) run(ctx context.Context, who caller, repo string) (*checkedResponse, error) {
	var token cluster.Token
	if who.account != nil {
		var err error
		if token, err = kube.Token(ctx, p.cluster, *who.account, p.token.ServiceAccountTokenAudience); err != nil {
			return nil, err
		}
	}
	if path, ok := strings.CutPrefix(repo+"/", regname.Hub+"/"); ok { // the kubelet's spelling
		repo = strings.TrimSuffix("docker.io/"+path, "/")
	}
	command := *p.command
	// Strings always encode. The kubelet ends its request with a newline too, so a script can read it as a line.
	command.Stdin, _ = json.Marshal(request{"CredentialProviderRequest", p.apiVersion, repo, token.Value, who.annotations})
	command.Stdin = append(command.Stdin, '\n')
	out, err := command.Run(ctx)
	var got *checkedResponse
	if err == nil {
		if got, err = p.parse(out.Stdout, token); err != nil {
			err = fmt.Errorf("%w: %w", program.ErrBadOutput, err)
		}
	}
	if err != nil {
		return nil, p.failure("plugin "+p.name, err)
	}
	return got, nil
}

func (p *plugin) failure(name string, err error) *keychain.Error {
	e := program.Failure(name, err, p.command.Path+", with a CredentialProviderRequest on its input")
	e.HintKind, e.Source = hint.RunPlugin, p.command.Path
	return e
}

func (p *plugin) parse(stdout []byte, token cluster.Token) (*checkedResponse, error) {
	var resp response
	switch err := textfile.StrictJSON(stdout, &resp); {
	case errors.Is(err, textfile.ErrUnknownField):
		return nil, textfile.ErrUnknownField // without its name, which is output too
	case err != nil:
		return nil, err
	case resp.Kind != "CredentialProviderResponse":
		return nil, errors.New("kind is not CredentialProviderResponse")
	case resp.APIVersion != p.apiVersion:
		return nil, errors.New("apiVersion is not " + p.apiVersion)
	case resp.CacheKeyType != imageKey && resp.CacheKeyType != registryKey && resp.CacheKeyType != globalKey:
		return nil, errors.New("cacheKeyType is not Image, Registry or Global")
	}
	life := p.defaultDuration
	if resp.CacheDuration != nil {
		var err error
		if life, err = time.ParseDuration(*resp.CacheDuration); err != nil {
			return nil, errors.New("cacheDuration is not a duration")
		}
	}
	perToken := token.Value != "" && p.token.CacheType == tokenCache
	configs := make(map[string]authn.AuthConfig, len(resp.Auth))
	size := 0
	for key, login := range resp.Auth {
		size += len(key) + len(login.Username) + len(login.Password)
		if token.Value != "" && login.Password == token.Value {
			if p.token.CacheType == accountCache {
				return nil, errors.New("a password is the ServiceAccount's token, which needs cacheType Token")
			}
			perToken = true
		}
		configs[key] = authn.AuthConfig{Username: login.Username, Password: login.Password}
	}
	if perToken && !token.Expires.IsZero() {
		life = min(life, time.Until(token.Expires)/5*4) // when the kubelet would get a new token
	}
	checked := &checkedResponse{keyType: resp.CacheKeyType, until: time.Now().Add(life), auth: authfile.New(configs), size: size}
	if p.exact {
		checked.auth = new(authfile.File)
		for _, key := range slices.Sorted(maps.Keys(configs)) {
			checked.exact = append(checked.exact, node.Login{Key: key, Config: ptr.To(configs[key])})
		}
	}
	return checked, nil
}

func (r *checkedResponse) result(who caller, repo string) keychain.Result {
	result := keychain.Result{MaxAge: max(time.Until(r.until), 0)}
	if who.account != nil {
		result.MaxAge = min(result.MaxAge, kube.AccountMaxAge)
	}
	for _, match := range authfile.Kubelet(repo, r.auth) {
		result.Credentials = append(result.Credentials, keychain.Credential{Config: match.Config, Source: match.Source(who.source)})
	}
	for _, login := range node.Lookup(r.exact, repo) {
		result.Credentials = append(result.Credentials, keychain.Credential{Config: login.Config, Source: fmt.Sprintf("%s, key %q", who.source, scrub.Name(login.Key))})
	}
	if len(result.Credentials) == 0 {
		result.Notes = []string{who.source + " has no credential for this image"}
	}
	return result
}
