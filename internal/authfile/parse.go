// Package authfile parses the credential files of Docker, Podman and the
// kubelet, and matches their keys to repositories.
package authfile

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/textfile"
)

// maxNotes limits File.Notes, so that a file full of bad entries does not make a
// huge error message.
const maxNotes = 5

// A File is a parsed credential file. The zero value is an
// empty file. A File does not change after parsing, so it needs no lock.
type File struct {
	// Notes describes the broken entries. They do not affect the other entries.
	Notes []string

	size       int               // see Size
	entries    []*Entry          // by key; one with neither Config nor Err is empty, and a helper holds its login
	credsStore string            // the helper for hosts that are not in credHelpers
	helpers    map[string]Helper // credHelpers, by host and path
}

// entryOverhead is roughly what an entry costs beside its texts.
const entryOverhead = 300

// Size returns roughly how many bytes the file's entries hold.
func (f *File) Size() int { return f.size }

// An Entry is one key and its credential. Exactly one of Config and Err is set.
type Entry struct {
	Key    string // as written in the file, but cleaned for use in messages
	Config *authn.AuthConfig
	Err    error

	key key
}

// Source names the entry by its file and its key, so that the name does not change
// as other entries come and go. A key that is just the host goes without saying.
func (e *Entry) Source(file string) string {
	if e.key.plain {
		return file
	}
	return fmt.Sprintf("%s, key %q", file, e.Key)
}

// A Helper says which credential helper to run (docker-credential-NAME), and what to
// ask it for.
type Helper struct {
	Name string
	// Servers are the names to ask for, in order. None is a spelling that an image's name brought.
	Servers []string
	// Named is true if the file mentions the host, in credHelpers or by an empty
	// entry. If it is false, the helper is only the default for all hosts.
	Named bool
}

// Parse parses Docker's config.json or Podman's auth.json.
func Parse(data []byte) (*File, error) {
	var doc struct {
		Auths       map[string]json.RawMessage `json:"auths"`
		CredsStore  string                     `json:"credsStore"`
		CredHelpers map[string]string          `json:"credHelpers"`
	}
	if err := decode(data, &doc); err != nil {
		return nil, err
	}
	f := build(doc.Auths, parseEntry)
	f.credsStore, f.helpers = strings.TrimSpace(doc.CredsStore), map[string]Helper{}
	for _, server := range slices.Sorted(maps.Keys(doc.CredHelpers)) {
		f.addHelper(server, strings.TrimSpace(doc.CredHelpers[server]))
	}
	return f, nil
}

// ParseAuths parses config.json as the kubelet does: it reads "auths" and ignores
// credential helpers.
func ParseAuths(data []byte) (*File, error) {
	var doc struct {
		Auths map[string]json.RawMessage `json:"auths"`
	}
	if err := decode(data, &doc); err != nil {
		return nil, err
	}
	return build(doc.Auths, parseEntry), nil
}

// ParseLegacy parses the older .dockercfg format, whose entries are at the top
// level instead of under "auths".
func ParseLegacy(data []byte) (*File, error) {
	var auths map[string]json.RawMessage
	if err := decode(data, &auths); err != nil {
		return nil, err
	}
	f := build(auths, parseEntry)
	if _, wrapped := auths["auths"]; wrapped {
		f.addNote(`it has an "auths" object, which the .dockercfg format does not`)
	}
	return f, nil
}

// New returns a File with credentials that are already decoded, by key.
func New(configs map[string]authn.AuthConfig) *File {
	return build(configs, func(config authn.AuthConfig) (authn.AuthConfig, error) { return config, nil })
}

// decode parses a JSON file. A file with nothing but white space is valid and
// empty.
func decode[T any](data []byte, into *T) error {
	if len(data) > textfile.MaxSize {
		return textfile.ErrTooLarge
	}
	if data = textfile.Decode(data); len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	return textfile.JSON(data, into)
}

// build makes a File of the values that parse takes. A broken entry is kept, so that a lookup which matches it can report the error.
func build[T json.RawMessage | authn.AuthConfig](values map[string]T, parse func(T) (authn.AuthConfig, error)) *File {
	f, plain := new(File), map[string]*Entry{}
	for _, written := range slices.Sorted(maps.Keys(values)) {
		config, err := parse(values[written])
		k, ok := parseKey(written)
		e := &Entry{Key: scrub.Name(written), key: k}
		f.size += entryOverhead + len(written) + len(config.Username) + len(config.Password) + len(config.IdentityToken) + len(config.RegistryToken)
		switch {
		case !ok:
			f.addNote(fmt.Sprintf("key %q is not a registry name", e.Key))
			continue
		case err != nil:
			e.Err = fmt.Errorf("entry %q: %w", e.Key, err)
			f.addNote(e.Err.Error())
		case config == authn.AuthConfig{}: // "docker login" writes that when it stores the login in a helper
			e.Key = written
		default:
			e.Config = &config
		}
		f.entries = append(f.entries, e)
		if !e.isEmpty() && !k.isGlob() && k.path == "" && (plain[k.host] == nil || e.Key == serverName(k.host)) {
			plain[k.host] = e // of several spellings, Docker's own or else the first
		}
	}
	for _, e := range plain {
		e.key.plain = true
	}
	return f
}

func (e *Entry) isEmpty() bool { return e.Config == nil && e.Err == nil }

func (f *File) addHelper(server, name string) {
	k, ok := parseKey(server)
	if !ok {
		f.addNote(fmt.Sprintf("credHelpers key %q is not a registry name", scrub.Name(server)))
		return
	}
	index := k.host
	if !k.hasScheme {
		index += k.path
	}
	// If several keys mean the same, the one that Docker itself looks up wins.
	if _, taken := f.helpers[index]; !taken || server == serverName(index) {
		f.helpers[index] = Helper{Name: name, Servers: []string{server}, Named: true}
	}
}

func (f *File) addNote(text string) {
	switch {
	case len(f.Notes) < maxNotes:
		f.Notes = append(f.Notes, text)
	case len(f.Notes) == maxNotes:
		f.Notes = append(f.Notes, "more entries are broken")
	}
}

// parseEntry decodes one value of "auths". Its "auth" field, the base64 of
// "user:password", overrides "username" and "password". White space and missing
// padding in the base64 are accepted.
func parseEntry(data json.RawMessage) (authn.AuthConfig, error) {
	var e struct{ Username, Password, Auth, IdentityToken, RegistryToken string }
	if err := textfile.JSON(data, &e); err != nil {
		return authn.AuthConfig{}, err
	}
	config := authn.AuthConfig{Username: e.Username, Password: e.Password, IdentityToken: e.IdentityToken, RegistryToken: e.RegistryToken}
	encoded := strings.Join(strings.FieldsFunc(e.Auth, unicode.IsSpace), "")
	if encoded == "" {
		return config, nil
	}
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return authn.AuthConfig{}, errors.New(`"auth" is not base64`)
	}
	// If both forms agree, keep the separate fields: splitting "auth" would go wrong
	// for a user name that contains a colon.
	if string(decoded) == e.Username+":"+e.Password {
		return config, nil
	}
	var ok bool
	if config.Username, config.Password, ok = strings.Cut(string(decoded), ":"); !ok {
		return authn.AuthConfig{}, errors.New(`"auth" is not base64 of user:password, as it has no colon`)
	}
	return config, nil
}
