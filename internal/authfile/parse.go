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
	"runtime"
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

// A File is a parsed credential file, indexed for matching. The zero value is an
// empty file. A File does not change after parsing, so it needs no lock.
type File struct {
	// Notes describes the broken entries. They do not affect the other entries.
	Notes []string

	size        int                 // see Size
	byKey       map[string][]*Entry // entries that are not globs, by host and path
	pathEntries map[string]*Entry   // by host, one entry whose key has a path; for Near
	globs       []*Entry            // entries whose host contains a "*"
	credsStore  string              // the helper for hosts that are not in credHelpers
	helpers     map[string]Helper   // credHelpers, by host and path
	storedAs    map[string][]string // by host, the keys of its empty entries, whose logins a helper holds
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

	key   key
	plain bool // it is the file's one entry that its host alone identifies
}

// Source names the entry by its file and its key, so that the name does not change
// as other entries come and go. A key that is just the host goes without saying.
func (e *Entry) Source(file string) string {
	if e.plain {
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
	f := fromJSON(doc.Auths)
	f.credsStore = strings.TrimSpace(doc.CredsStore)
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
	return fromJSON(doc.Auths), nil
}

// ParseLegacy parses the older .dockercfg format, whose entries are at the top
// level instead of under "auths".
func ParseLegacy(data []byte) (*File, error) {
	var auths map[string]json.RawMessage
	if err := decode(data, &auths); err != nil {
		return nil, err
	}
	f := fromJSON(auths)
	if _, wrapped := auths["auths"]; wrapped {
		f.addNote(`it has an "auths" object, which the .dockercfg format does not`)
	}
	return f, nil
}

// New returns a File with credentials that are already decoded, by key.
func New(configs map[string]authn.AuthConfig) *File {
	f := new(File)
	for _, written := range slices.Sorted(maps.Keys(configs)) {
		f.add(written, configs[written], nil)
	}
	return f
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

func fromJSON(auths map[string]json.RawMessage) *File {
	f := new(File)
	for i, written := range slices.Sorted(maps.Keys(auths)) {
		if i%128 == 127 { // the scheduler alone would let a huge file hold up other lookups for 10 ms at a time
			runtime.Gosched()
		}
		config, err := parseEntry(auths[written])
		f.add(written, config, err)
	}
	return f
}

// add indexes one entry. If err is set the entry is broken; it is still indexed,
// so that a lookup which matches it can report the error.
func (f *File) add(written string, config authn.AuthConfig, err error) {
	e := &Entry{Key: scrub.Name(written)}
	f.size += entryOverhead + len(written) + len(config.Username) + len(config.Password) + len(config.IdentityToken) + len(config.RegistryToken)
	var ok bool
	switch e.key, ok = parseKey(written); {
	case !ok:
		f.addNote(fmt.Sprintf("key %q is not a registry name", e.Key))
		return
	case err != nil:
		e.Err = fmt.Errorf("entry %q: %w", e.Key, err)
		f.addNote(e.Err.Error())
	case config == authn.AuthConfig{}:
		// "docker login" writes an empty entry when it stores the login in a helper.
		if f.storedAs == nil {
			f.storedAs = map[string][]string{}
		}
		if e.key.path == "" { // Docker Desktop keeps its own tokens under paths of Docker Hub
			f.storedAs[e.key.host] = append(f.storedAs[e.key.host], written)
		}
		return
	default:
		e.Config = &config
	}
	if e.key.isGlob() {
		f.globs = append(f.globs, e)
		return
	}
	if f.byKey == nil {
		f.byKey = map[string][]*Entry{}
	}
	index := e.key.host + e.key.path
	f.byKey[index] = append(f.byKey[index], e)
	if e.key.path == "" {
		f.markPlain(e)
		return
	}
	if literal := e.key.host + e.key.literalPath; e.key.literalPath != "" && !e.key.hasScheme { // to Podman, v2 is a repository's name like any other
		f.byKey[literal] = append(f.byKey[literal], e)
	}
	if f.pathEntries == nil {
		f.pathEntries = map[string]*Entry{}
	}
	f.pathEntries[e.key.host] = e
	if e.key.hasScheme { // Docker ignores the path of such a key, so index it by host too
		f.byKey[e.key.host] = append(f.byKey[e.key.host], e)
	}
}

// markPlain picks, among several spellings of a host, Docker's own or else the first.
func (f *File) markPlain(e *Entry) {
	others := f.byKey[e.key.host]
	i := slices.IndexFunc(others, func(other *Entry) bool { return other.plain })
	if e.plain = i < 0 || e.Key == serverName(e.key.host); e.plain && i >= 0 {
		others[i].plain = false
	}
}

func (f *File) addHelper(server, name string) {
	k, ok := parseKey(server)
	if !ok {
		f.addNote(fmt.Sprintf("credHelpers key %q is not a registry name", scrub.Name(server)))
		return
	}
	if f.helpers == nil {
		f.helpers = map[string]Helper{}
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
func parseEntry(data []byte) (authn.AuthConfig, error) {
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
