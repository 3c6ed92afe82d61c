package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// A hostsDir is a directory of mirror and TLS settings, as it was at one moment.
type hostsDir struct {
	files    hosts.Options
	checksum [sha256.Size]byte // of the names and contents of all its files
}

// scanHostsDir finds the files in a mounted volume, or in a plain directory.
func scanHostsDir(dir string) (hostsDir, error) {
	// The kubelet updates a volume by swapping this link, and only afterwards
	// adds and removes the links at the top of the volume.
	dir = cmp.Or(existing(dir, "..data"), dir)

	sum := sha256.New()
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if inPlace, _ := path.Match("containerd/*/hosts.toml", name); entry.Name() == "hosts.toml" && !inPlace {
			return fmt.Errorf("%s would be ignored; it belongs at containerd/HOST/hosts.toml", name)
		}
		data, _ := os.ReadFile(filepath.Join(dir, name)) // hosts.Load reports a file that it needs and cannot read
		fmt.Fprintf(sum, "%q %q\n", name, data)
		return nil
	})
	if err != nil {
		return hostsDir{}, fmt.Errorf("%s: %w", dir, err)
	}

	files := hosts.Options{
		Containerd:     []string{existing(dir, "containerd")},
		RegistriesConf: existing(dir, "registries.conf"),
		RegistriesYAML: existing(dir, "registries.yaml"),
		DockerDaemon:   existing(dir, "daemon.json"),
		CertDirs:       []string{existing(dir, "certs.d")},
	}
	if existing(dir, "registries.conf.d") != "" { // drop-ins need no main file
		files.RegistriesConf = filepath.Join(dir, "registries.conf")
	}
	return hostsDir{files, [sha256.Size]byte(sum.Sum(nil))}, nil
}

// existing returns the path of name in dir, or "" if there is no such file.
func existing(dir, name string) string {
	file := filepath.Join(dir, name)
	if _, err := os.Lstat(file); err != nil {
		return ""
	}
	return file
}
