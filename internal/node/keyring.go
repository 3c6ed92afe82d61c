package node

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/scrub"
)

// A Login is one entry of a pull secret, of the node's Docker config, or of a plugin's answer.
type Login struct {
	// Key is as it was written, and Source names where.
	Key, Source string
	// Config has only a user and a password, since the kubelet passes nothing else on. Both may be empty.
	Config *authn.AuthConfig
}

// An entry holds the fields that the kubelet reads. One of another type spoils the whole file.
type entry struct{ Username, Password, Email, Auth string }

// ParseLogins reads a Docker config as the kubelet does, or with legacy a .dockercfg, which has no "auths" around
// its entries. One broken entry is an error, whichever registry it is for. No error holds a secret.
func ParseLogins(source string, data []byte, legacy bool) ([]Login, error) {
	var file struct{ Auths map[string]entry }
	var err error
	if legacy {
		err = json.Unmarshal(data, &file.Auths)
	} else {
		err = json.Unmarshal(data, &file)
	}
	if err != nil {
		return nil, errors.New("it is not JSON of the form that docker login writes")
	}
	var logins []Login
	for _, key := range slices.Sorted(maps.Keys(file.Auths)) {
		config, ok := file.Auths[key].login()
		if !ok {
			return nil, fmt.Errorf("the auth of its key %q is not the base64 of username:password", scrub.Name(key))
		}
		logins = append(logins, Login{key, source, config})
	}
	return logins, nil
}

func (e entry) login() (*authn.AuthConfig, bool) {
	if e.Auth == "" {
		return &authn.AuthConfig{Username: e.Username, Password: e.Password}, true
	}
	encoding := base64.RawStdEncoding
	if strings.HasSuffix(strings.TrimSpace(e.Auth), "=") {
		encoding = base64.StdEncoding
	}
	decoded, err := encoding.DecodeString(e.Auth)
	user, password, hasBoth := strings.Cut(string(decoded), ":")
	return &authn.AuthConfig{Username: user, Password: password}, err == nil && hasBoth
}

// place returns the host and the path that the kubelet takes a key for, or "" if it takes it for none.
func (l Login) place() string {
	key := l.Key
	if !strings.HasPrefix(key, "https://") && !strings.HasPrefix(key, "http://") {
		key = "https://" + key
	}
	u, err := url.Parse(key)
	if err != nil {
		return ""
	}
	if strings.HasPrefix(u.Path, "/v1/") || strings.HasPrefix(u.Path, "/v2/") {
		u.Path = u.Path[len("/v1"):]
	}
	if u.Path == "/" {
		return u.Host
	}
	return u.Host + u.Path
}

// Lookup returns the logins that the kubelet tries for a repository, in its order. The repository is
// spelt as in the image's name, except that Docker Hub's is "docker.io/library/nginx".
func Lookup(logins []Login, repository string) []Login {
	var matches, forHub []Login
	for _, login := range logins {
		switch place := login.place(); {
		case Matches(place, repository):
			matches = append(matches, login)
		case place == "index.docker.io":
			forHub = append(forHub, login)
		}
	}
	// The kubelet takes any host without a dot or a port for Docker Hub here, localhost too.
	if host, _, _ := strings.Cut(repository, "/"); matches == nil && (host == "docker.io" || !strings.ContainsAny(host, ".:")) {
		return forHub
	}
	slices.SortStableFunc(matches, func(a, b Login) int { return strings.Compare(b.place(), a.place()) })
	return matches
}

// Matches reports whether a key without a scheme, or a pattern of matchImages, covers a repository. Hosts and ports
// are compared as text, a "*" stays within one label, and the path may be any beginning of the repository's. See
// https://kubernetes.io/docs/concepts/containers/images/#config-json.
func Matches(pattern, repository string) bool {
	want, wantErr := url.Parse("https://" + pattern)
	got, gotErr := url.Parse("https://" + repository)
	if wantErr != nil || gotErr != nil {
		return false
	}
	wantLabels, wantPort := labelsAndPort(want.Host)
	gotLabels, gotPort := labelsAndPort(got.Host)
	return wantPort == gotPort && strings.HasPrefix(got.Path, want.Path) && slices.EqualFunc(wantLabels, gotLabels, func(glob, label string) bool {
		matched, _ := path.Match(glob, label) // a malformed one matches nothing
		return matched
	})
}

func labelsAndPort(host string) (labels []string, port string) {
	name, port, err := net.SplitHostPort(host)
	if err != nil {
		name = host
	}
	return strings.Split(name, "."), port
}
