package keychaintest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Isolate hides this machine's own credentials from the providers, until Close:
//   - it unsets the environment variables of the clouds, of Docker and of CI systems;
//   - it moves the home directory to the directory that WriteFile writes to, and
//     sets PATH to "bin" under it;
//   - it points Google's and AWS's metadata variables at the network.
//
// Those variables tell a provider that there is a metadata server, so it gets the
// SDK's full time and retries. Unset them with Setenv to test a machine on which
// nothing says so.
//
// Azure has no such variable, so always give the providers the network's
// Transport.
//
// The whole process shares one environment, so a test that calls Isolate, Setenv,
// EKS, GKE or AKS cannot run in parallel with another.
func (n *Network) Isolate() {
	home := n.home()
	if os.Getenv("HOME") == home {
		return
	}
	prefixes := []string{"AWS_", "AZURE_", "CI_", "CLOUDSDK_", "DOCKER_", "GCE_", "GITHUB_", "GOOGLE_", "IDENTITY_", "IMDS_", "MSAL_", "MSI_", "REGISTRY_AUTH_", "XDG_"}
	for _, pair := range os.Environ() {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(pair, prefix) }) {
			name, _, _ := strings.Cut(pair, "=")
			n.Setenv(name, "")
		}
	}
	for _, name := range []string{"HOME", "USERPROFILE", "APPDATA", "XDG_RUNTIME_DIR"} {
		n.Setenv(name, home)
	}
	n.Setenv("CONTAINERS_REGISTRIES_CONF", filepath.Join(home, ".config", "containers", "registries.conf"))
	n.Setenv("PATH", filepath.Join(home, "bin"))
	n.Setenv("GCE_METADATA_HOST", n.plainAddr)
	n.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://"+n.plainAddr)
}

// Setenv sets an environment variable until Close. An empty value unsets it.
func (n *Network) Setenv(name, value string) {
	set := func(value string, present bool) {
		if present {
			panicOnError(os.Setenv(name, value))
		} else {
			panicOnError(os.Unsetenv(name))
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	old, was := os.LookupEnv(name)
	n.cleanups = append(n.cleanups, func() { set(old, was) })
	set(value, value != "")
}

// WriteFile writes an executable file under a directory that Close removes, and
// returns its path. The name may have slashes: ".docker/config.json", "bin/az".
func (n *Network) WriteFile(name string, data []byte) string {
	path := filepath.Join(n.home(), filepath.FromSlash(name))
	panicOnError(os.MkdirAll(filepath.Dir(path), 0o700))
	panicOnError(os.WriteFile(path, data, 0o700))
	return path
}

// home returns the network's temporary directory, which it creates on first use.
func (n *Network) home() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.dir == "" {
		n.dir = must(os.MkdirTemp("", "keychaintest"))
		n.cleanups = append(n.cleanups, func() { _ = os.RemoveAll(n.dir) })
	}
	return n.dir
}
