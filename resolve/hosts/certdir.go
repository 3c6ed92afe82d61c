package hosts

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// A certDialect is one program's way of reading a directory of certificates.
type certDialect int

const (
	// dockerCerts, which Podman shares, passes over a .crt with no certificate
	// in it, and refuses a .key with no .cert.
	dockerCerts certDialect = iota
	// containerdCerts does the opposite in both cases.
	containerdCerts
)

// A certDir is the directory of one host's certificates.
type certDir struct {
	path     string
	settings *route.Settings
}

// loadCertDirs reads certs.d directories, as Docker and Podman do.
func (l *loader) loadCertDirs() error {
	seen := map[string]bool{}
	for _, root := range l.opts.CertDirs {
		names, _, err := listDir(root)
		if err != nil {
			return err
		}
		for _, dir := range hostDirs(names) {
			if seen[dir.host] {
				continue
			}
			seen[dir.host] = true
			settings, err := l.readCertDir(filepath.Join(root, dir.name), dockerCerts)
			if err != nil {
				return err
			}
			l.spec.AddHost(dir.host, settings)
			if settings != nil {
				l.certs[dir.name] = certDir{filepath.Join(root, dir.name), settings}
			}
		}
	}
	return nil
}

// A hostDir is a directory that is named for a host.
type hostDir struct {
	name, host string
	preference int // Of the directories of one host, the lowest is used.
}

// hostDirs picks the names that stand for hosts, with each host's preferred
// directory first. A port is written ":5000", or "_5000_" as containerd prefers.
// Only the latter can be the key of a ConfigMap or a file name on Windows.
func hostDirs(names []string) []hostDir {
	var dirs []hostDir
	for _, name := range names {
		written, preference := name, 1
		if trimmed, ok := strings.CutSuffix(name, "_"); ok {
			if i := strings.LastIndexByte(trimmed, '_'); i > 0 {
				written, preference = trimmed[:i]+":"+trimmed[i+1:], 0
			}
		}
		if name == defaultDirName || !regname.ValidHost(written) {
			continue
		}
		if !usualSpelling(written) {
			preference += 2
		}
		dirs = append(dirs, hostDir{name, regname.Host(written), preference})
	}
	slices.SortStableFunc(dirs, func(a, b hostDir) int { return a.preference - b.preference })
	return dirs
}

// readCertDir reads one host's certificates. The result is nil if there are none.
func (l *loader) readCertDir(dir string, dialect certDialect) (*route.Settings, error) {
	_, files, err := listDir(dir)
	if err != nil {
		return nil, err
	}
	var settings route.Settings
	for _, name := range files {
		path := filepath.Join(dir, name)
		extension := filepath.Ext(name)
		stem := strings.TrimSuffix(name, extension)
		hasKey := slices.Contains(files, stem+".key")
		switch {
		case extension == ".crt":
			err = trustFile(&settings, path)
		case extension == ".cert" && hasKey:
			err = present(&settings, path, filepath.Join(dir, stem+".key"))
		case extension == ".cert":
			err = present(&settings, path, "")
		case extension == ".key" && dialect == dockerCerts && !slices.Contains(files, stem+".cert"):
			err = fmt.Errorf("%s: there is no %s.cert beside it", path, stem)
		}
		if errors.Is(err, errNotPair) && !hasKey {
			err = fmt.Errorf("%s: not a certificate with its key, and there is no %s.key beside it; a certificate authority's file must end in .crt", path, stem)
		}
		if err != nil && (dialect == containerdCerts || !errors.Is(err, errNoCertificate)) {
			return nil, err
		}
	}
	if settings.ExtraCAs == nil && settings.ClientCertificates == nil {
		return nil, nil
	}
	l.paths = append(l.paths, dir)
	return &settings, nil
}
