package dockerconfig

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/textfile"
)

// podmanFiles stands for Podman's auth files in its list of credential helpers.
const podmanFiles = "containers-auth.json"

// podmanHelpers returns the credential-helpers of registries.conf that come before
// Podman's auth files, and those that come after. The last file that has the key
// wins. A file that cannot be read is a note, since it is mostly about other things.
// See https://github.com/containers/container-libs/blob/main/image/docs/containers-registries.conf.5.md.
func podmanHelpers() (before, after []*source) {
	var helpers, notes []string
	for _, path := range registriesConfs() {
		var conf struct {
			Helpers []string `toml:"credential-helpers"`
		}
		data, err := textfile.Read(path)
		if err == nil {
			err = textfile.TOML(data, &conf)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			notes = append(notes, path+": "+err.Error())
		case conf.Helpers != nil:
			helpers = conf.Helpers
		}
	}
	cut := slices.Index(append(helpers, podmanFiles), podmanFiles)
	return []*source{{helpers: helpers[:cut], file: new(authfile.File), notes: notes}},
		[]*source{{helpers: helpers[min(cut+1, len(helpers)):], file: new(authfile.File)}}
}

// registriesConfs returns the main file and its drop-ins, in the order to read them.
func registriesConfs() []string {
	withDropIns := func(main string, also ...string) []string {
		paths := []string{main}
		for _, conf := range slices.Concat(paths, also) {
			entries, _ := os.ReadDir(conf + ".d") // most machines have none
			for _, entry := range entries {
				if filepath.Ext(entry.Name()) == ".conf" && !entry.IsDir() {
					paths = append(paths, filepath.Join(conf+".d", entry.Name()))
				}
			}
		}
		return paths
	}
	if path := os.Getenv("CONTAINERS_REGISTRIES_CONF"); path != "" {
		return withDropIns(path)
	}
	system := "/etc/containers/registries.conf"
	dir := podmanConfigDir()
	if dir == "" {
		return withDropIns(system)
	}
	user := filepath.Join(dir, "registries.conf")
	if _, err := os.Stat(user); err == nil {
		return withDropIns(user)
	}
	return withDropIns(system, user)
}
