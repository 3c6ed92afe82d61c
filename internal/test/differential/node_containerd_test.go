package differential

import (
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/containerd/containerd/v2/core/remotes/docker/config"
	"github.com/containerd/errdefs"
	distribution "github.com/distribution/reference"

	"github.com/ctxchain/ctxchain/internal/test/differential/gennode"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

func TestHostsTOMLAgainstContainerd(t *testing.T) {
	t.Parallel()
	nodeComparison[*gennode.Containerd]{
		count:    *numCases / 2,
		generate: gennode.GenerateContainerd,
		options: func(c *gennode.Containerd, dir string) hosts.Options {
			return hosts.Options{Containerd: configPath(c, dir)}
		},
		peer: containerdPull,
		rewrites: []rewrite[*gennode.Containerd]{
			{"a file may have a byte order mark", decodeHostsFiles},
			{"a bare host may begin with http", addSchemes},
			{"letter case, port 443 and Docker Hub's names do not tell hosts apart", respellHostDirs},
			{"an empty key file means the certificate's file", dropEmptyKeys},
			{"_default gives no identity to the image's own registry", dropDefaultIdentity},
			{"a bad answer to a HEAD does not end the search", mendHeadAnswers},
		},
		exceptions: []exception[*gennode.Containerd]{
			hubIndex[*gennode.Containerd](),
			{"TLS to loopback is verified", verifiesLoopback},
			{"a host that has spoken TLS is not asked by plain HTTP", staysWithTLS},
			{"a broken file is an error", refusesBrokenHostsFile},
		},
	}.check(t)
}

func configPath(c *gennode.Containerd, dir string) []string {
	var roots []string
	for i := range c.Roots {
		roots = append(roots, filepath.Join(dir, gennode.RootName(i)))
	}
	return roots
}

// containerdPull resolves as containerd does for the kubelet, but with a login for each host.
func containerdPull(t *testing.T, c *gennode.Containerd, dir string) pull {
	ref, err := distribution.ParseDockerRef(c.Image.String())
	if err != nil {
		t.Fatal(err)
	}
	return inMemory(t, c.Servers, func(ctx context.Context, network *gennode.Network) (string, error) {
		resolver := docker.NewResolver(docker.ResolverOptions{Hosts: config.ConfigureHosts(ctx, config.HostOptions{
			HostDir: func(host string) (string, error) {
				for _, root := range configPath(c, dir) {
					if found, err := config.HostDirFromRoot(root)(host); !errdefs.IsNotFound(err) {
						return found, err
					}
				}
				return "", errdefs.ErrNotFound
			},
			Credentials: func(host string) (string, string, error) { return gennode.User(host), gennode.Password, nil },
			UpdateClient: func(client *http.Client) error {
				transport := client.Transport.(*http.Transport)
				transport.Proxy, transport.DialContext = nil, network.DialContext
				return nil
			},
		})})
		_, descriptor, err := resolver.Resolve(ctx, ref.String())
		return descriptor.Digest.String(), err
	})
}

func hostsFiles(c *gennode.Containerd) []*gennode.HostsFile {
	var files []*gennode.HostsFile
	for _, dir := range slices.Concat(c.Roots...) {
		if dir.File != nil {
			files = append(files, dir.File)
		}
	}
	return files
}

func hostTables(c *gennode.Containerd) []*gennode.HostTable {
	var tables []*gennode.HostTable
	for _, file := range hostsFiles(c) {
		tables = append(tables, &file.Top)
		for i := range file.Hosts {
			tables = append(tables, &file.Hosts[i])
		}
	}
	return tables
}

func decodeHostsFiles(c *gennode.Containerd) {
	for _, file := range hostsFiles(c) {
		if file.Encoding != gennode.CRLF {
			file.Encoding = gennode.UTF8
		}
	}
}

func addSchemes(c *gennode.Containerd) {
	for _, table := range hostTables(c) {
		if table.Scheme == "" && strings.HasPrefix(table.Host, "http") {
			table.Scheme = "https://"
		}
	}
	keepKeysDistinct(c)
}

// respellHostDirs gives every host its usual name. Of two directories for one host, that with the usual name counts.
func respellHostDirs(c *gennode.Containerd) {
	c.Image.Host = gennode.Usual(c.Image.Host)
	for i, root := range c.Roots {
		c.Roots[i] = slices.DeleteFunc(slices.Clone(root), func(dir *gennode.HostDir) bool {
			usual := gennode.Usual(dir.Host)
			return usual != dir.Host && slices.ContainsFunc(root, func(other *gennode.HostDir) bool { return other.Host == usual })
		})
		for _, dir := range c.Roots[i] {
			dir.Host = gennode.Usual(dir.Host)
		}
	}
	for _, table := range hostTables(c) {
		// Other hosts keep their spelling, which matters only for telling them from the registry.
		switch usual := gennode.Usual(table.Host); usual {
		case gennode.Hub:
			table.Host = gennode.HubAPI
		case c.Image.Host:
			table.Host = usual
		}
	}
	keepKeysDistinct(c)
}

// keepKeysDistinct adds a fragment, which no request carries, to a URL that a rewrite has made equal to another.
func keepKeysDistinct(c *gennode.Containerd) {
	for _, file := range hostsFiles(c) {
		for i := range file.Hosts {
			for slices.ContainsFunc(file.Hosts[:i], func(t gennode.HostTable) bool { return t.URL() == file.Hosts[i].URL() }) {
				file.Hosts[i].Path += "#"
			}
		}
	}
}

func dropEmptyKeys(c *gennode.Containerd) {
	for _, table := range hostTables(c) {
		if table.Client == gennode.PairWithEmptyKey {
			table.Client = gennode.PairInOneFile
		}
	}
}

func dropDefaultIdentity(c *gennode.Containerd) {
	for _, dir := range slices.Concat(c.Roots...) {
		switch {
		case dir.Host != gennode.DefaultDir:
		case dir.File == nil:
			dir.Loose.Client = false
		case dir.File.Top.Host == "":
			dir.File.Top.Client, dir.File.Top.Header = "", nil
		}
	}
}

// mendHeadAnswers replaces the answers at which containerd gives up with what they come to after a GET.
func mendHeadAnswers(c *gennode.Containerd) {
	for host, server := range c.Servers {
		switch server.Answer {
		case gennode.MalformedDigest:
			server.Answer = gennode.HasImage
		case gennode.FailsAfterHead:
			server.Answer = gennode.Fails
		default:
		}
		c.Servers[host] = server
	}
}

// verifiesLoopback takes away containerd's last request, if that went to a registry on
// loopback whose certificate it does not check and ctxchain has refused.
func verifiesLoopback(c *gennode.Containerd, peer *pull, ours pull) bool {
	listens, requests := c.Servers[gennode.Loopback].Listens, peer.requests()
	if c.Image.Host != gennode.Loopback || (listens != gennode.PrivateTLS && listens != gennode.UntrustedTLS) || len(requests) == 0 {
		return false
	}
	last := requests[len(requests)-1]
	if last.Host != gennode.Loopback || slices.Contains(ours.visits, last) || trustsLoopback(c) {
		return false
	}
	peer.digest, peer.visits = "", slices.DeleteFunc(peer.visits, func(v gennode.Visit) bool { return v == last })
	return true
}

// trustsLoopback reports whether the registry on loopback has a hosts.toml of its
// own that names a server or skips verification, so that no default is involved.
func trustsLoopback(c *gennode.Containerd) bool {
	var own []*gennode.HostDir
	for _, dir := range c.Roots[0] {
		if dir.Host == gennode.Loopback {
			own = append(own, dir)
		}
	}
	return len(own) == 1 && own[0].File != nil && (own[0].File.Top.Host != "" || own[0].File.Top.SkipVerify == "true")
}

// staysWithTLS takes away the requests by plain HTTP with which containerd follows one by HTTPS that was never answered.
func staysWithTLS(c *gennode.Containerd, peer *pull, ours pull) (applies bool) {
	requests := peer.requests()
	for i := 1; i < len(requests); i++ {
		secure, plain := requests[i-1], requests[i]
		fellBack := secure.Scheme == "https" && plain.Scheme == "http" && secure.Host == plain.Host && secure.Path == plain.Path
		if fellBack && c.Servers[gennode.Usual(plain.Host)].Answer == gennode.Silent && !slices.Contains(ours.visits, plain) {
			peer.visits, applies = slices.DeleteFunc(peer.visits, func(v gennode.Visit) bool { return v == plain }), true
		}
	}
	return applies
}

func refusesBrokenHostsFile(c *gennode.Containerd, peer *pull, ours pull) bool {
	broken := slices.ContainsFunc(hostsFiles(c), func(f *gennode.HostsFile) bool { return f.Mistake != "" })
	if !broken || (!ours.loadFailed && keychain.ReasonOf(ours.err) != keychain.InvalidConfig) {
		return false
	}
	*peer = pull{}
	return true
}
