package dockerconfig

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/keychain"
)

const (
	inlineVariable = "DOCKER_AUTH_CONFIG"
	legacyName     = ".dockercfg"
)

// A snapshot is all the sources at one moment. It is never changed.
type snapshot struct {
	sources []*source
	until   time.Time
}

func (s *snapshot) isBroken() bool {
	return slices.ContainsFunc(s.sources, func(src *source) bool { return src.failure != nil })
}

// A source is what became of reading one file, or the variable. It is never changed.
type source struct {
	name    string
	helpers []string // those that registries.conf names for all hosts, if the source stands for that
	sum     [sha256.Size]byte
	file    *authfile.File
	notes   []string
	failure *keychain.Error
}

// A place is where a file may be.
type place struct {
	path   string
	named  bool // by the user, so that its absence is worth a note
	podman bool
}

func read(paths []string, old *snapshot) *snapshot {
	snap := &snapshot{until: time.Now().Add(maxAge)}
	places := givenPlaces(paths)
	var beforePodman, afterPodman []*source
	if len(paths) == 0 {
		places = usualPlaces()
		beforePodman, afterPodman = podmanHelpers()
		if inline := os.Getenv(inlineVariable); inline != "" {
			snap.sources = append(snap.sources, parse(inlineVariable, []byte(inline), old))
		}
	}
	for i, p := range places {
		if p.podman {
			snap.sources, beforePodman = append(snap.sources, beforePodman...), nil
		}
		if slices.ContainsFunc(places[:i], func(earlier place) bool { return earlier.path == p.path }) {
			continue
		}
		data, err := textfile.ReadBytes(p.path)
		src := &source{name: p.path, file: new(authfile.File)}
		missing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
		switch {
		case err == nil:
			src = parse(p.path, data, old)
		case missing && !p.named:
			continue
		case missing,
			errors.Is(err, textfile.ErrDirectory), // what mounting a file that does not exist leaves behind
			!p.named && isOutOfSight(p.path):
			src.notes = []string{p.path + ": " + err.Error()}
		default:
			src.failure = broken(p.path, err)
		}
		snap.sources = append(snap.sources, src)
	}
	snap.sources = slices.Concat(snap.sources, beforePodman, afterPodman)
	return snap
}

// isOutOfSight reports whether we may not even see if there is a file at path, as in another user's home directory.
func isOutOfSight(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrPermission)
}

// parse tells change by content, since a rewrite may keep a file's size and time.
func parse(name string, data []byte, old *snapshot) *source {
	src := &source{name: name, sum: sha256.Sum256(data), file: new(authfile.File)}
	if old != nil {
		if i := slices.IndexFunc(old.sources, func(s *source) bool { return s.name == name && s.sum == src.sum }); i >= 0 {
			return old.sources[i]
		}
	}
	parse := authfile.Parse
	if filepath.Base(name) == legacyName {
		parse = authfile.ParseLegacy
	}
	file, err := parse(data)
	if err != nil {
		src.failure = broken(name, err)
		return src
	}
	src.file = file
	for _, note := range file.Notes {
		src.notes = append(src.notes, name+": "+note)
	}
	return src
}

// givenPlaces returns each file, and every auth file of each directory.
func givenPlaces(paths []string) (places []place) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			places = append(places, place{path: path, named: true})
			continue
		}
		before := len(places)
		for _, name := range []string{"config.json", ".dockerconfigjson", "auth.json", legacyName} {
			if _, err := os.Stat(filepath.Join(path, name)); err == nil {
				places = append(places, place{path: filepath.Join(path, name), named: true})
			}
		}
		if len(places) == before { // its absence is worth a note
			places = append(places, place{path: filepath.Join(path, "config.json"), named: true})
		}
	}
	return places
}

func usualPlaces() []place {
	var places []place
	add := func(p place, dir string, elem ...string) {
		if dir != "" {
			p.path = filepath.Join(append([]string{dir}, elem...)...)
			places = append(places, p)
		}
	}
	dockerDir := os.Getenv("DOCKER_CONFIG")
	add(place{named: dockerDir != ""}, cmp.Or(dockerDir, inHome(".docker")), "config.json")
	add(place{named: true, podman: true}, os.Getenv("REGISTRY_AUTH_FILE"))
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" || runtime.GOOS != "linux" {
		add(place{podman: true}, dir, "containers", "auth.json")
	} else {
		add(place{podman: true}, "/run/containers", strconv.Itoa(os.Getuid()), "auth.json")
	}
	add(place{podman: true}, podmanConfigDir(), "auth.json")
	add(place{}, inHome(legacyName))
	return places
}

// inHome returns a path in the home directory, or "" if there is none.
func inHome(name string) string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, name)
}

// podmanConfigDir returns "" if the user has none.
func podmanConfigDir() string {
	if dir := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), inHome(".config")); dir != "" {
		return filepath.Join(dir, "containers")
	}
	return ""
}
