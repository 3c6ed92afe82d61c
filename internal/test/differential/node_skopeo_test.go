package differential

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.podman.io/image/v5/pkg/shortnames"
	"go.podman.io/image/v5/types"

	"github.com/ctxchain/ctxchain/internal/test/differential/gennode"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

func TestRegistriesConfAgainstSkopeo(t *testing.T) {
	tools := os.Getenv("CTXCHAIN_TOOLS")
	if tools == "" {
		t.Skip("set CTXCHAIN_TOOLS=$(.ci/tools)")
	}
	t.Parallel()
	nodeComparison[*gennode.RegistriesConf]{
		count:    *numCases / 4,
		generate: gennode.GenerateRegistriesConf,
		options: func(_ *gennode.RegistriesConf, home string) hosts.Options {
			return hosts.Options{RegistriesConf: filepath.Join(home, gennode.ConfPath), CertDirs: []string{filepath.Join(home, gennode.CertDirPath)}}
		},
		peer: skopeo(filepath.Join(tools, "skopeo", "bin", "skopeo")).pull,
		rewrites: []rewrite[*gennode.RegistriesConf]{
			{"a file may be in UTF-16", decodeConfs},
			{"a drop-in may be in version 1 of the format", upgradeDropIns},
			{"letter case, port 443 and Docker Hub's names do not tell hosts apart", respellConfs},
			{"the image's port is never put on another host", dropCarriedPorts},
			{"a host that has spoken TLS is not asked by plain HTTP", closePlainPorts},
			{"a name that is moved to Docker Hub gets library/", addLibrary},
		},
		exceptions: []exception[*gennode.RegistriesConf]{
			hubIndex[*gennode.RegistriesConf](),
			{"a short name that Podman would look for elsewhere is an error", func(c *gennode.RegistriesConf, peer *pull, _ pull) bool {
				return refusesShortName(t, c, peer)
			}},
			{"a mirror that no image could use fails Load", refusesUnusableMirror},
		},
	}.check(t)
}

// skopeo is the path of that program.
type skopeo string

// pull runs skopeo with nothing of the caller's environment. Its home directory has
// all of its files, and its only way out is a proxy that leads to the node's servers.
func (s skopeo) pull(t *testing.T, c *gennode.RegistriesConf, home string) (p pull) {
	own := gennode.Files{"roots.pem": string(gennode.PublicRoot()), "auth.json": authFile(t, c.Servers), "empty/": ""}
	if err := own.Write(home); err != nil {
		t.Fatal(err)
	}
	network := gennode.NewNetwork(c.Servers)
	proxy := httptest.NewServer(network.Proxy())
	defer proxy.Close()

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	empty := filepath.Join(home, "empty")
	cmd := exec.CommandContext(ctx, string(s), "--insecure-policy", "--registries.d", empty,
		"inspect", "--raw", "--authfile", filepath.Join(home, "auth.json"), "docker://"+c.Image.String())
	cmd.Env = []string{
		"HOME=" + home, "XDG_RUNTIME_DIR=" + empty, "HTTPS_PROXY=" + proxy.URL, "HTTP_PROXY=" + proxy.URL,
		"SSL_CERT_FILE=" + filepath.Join(home, "roots.pem"), "SSL_CERT_DIR=" + empty,
	}
	manifest, err := cmd.Output()
	p.visits = network.Close()
	switch exit, failed := errors.AsType[*exec.ExitError](err); {
	case err == nil:
		p.digest = fmt.Sprintf("sha256:%x", sha256.Sum256(manifest))
	case failed && exit.Exited():
		p.err = errors.New(string(bytes.TrimSpace(exit.Stderr)))
	default:
		t.Fatalf("running skopeo: %v", err)
	}
	return p
}

// authFile returns an auth.json with another login for every host.
func authFile(t *testing.T, servers gennode.Servers) string {
	auths := map[string]map[string]string{}
	for host := range servers {
		auths[host] = map[string]string{"auth": base64.StdEncoding.EncodeToString([]byte(gennode.User(host) + ":" + gennode.Password))}
	}
	text, err := json.Marshal(map[string]any{"auths": auths})
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// registryTables returns the tables of the files that are read.
func registryTables(c *gennode.RegistriesConf) []*gennode.RegistryTable {
	var tables []*gennode.RegistryTable
	for _, file := range c.Confs {
		if file.Path == gennode.ConfPath || (path.Dir(file.Path) == gennode.ConfPath+".d" && path.Ext(file.Path) == ".conf") {
			tables = append(tables, file.Tables...)
		}
	}
	return tables
}

func prefixOf(table *gennode.RegistryTable) string {
	return strings.TrimSuffix(cmp.Or(table.Prefix, table.Location), "/")
}

// locations returns the table's own location and those of its mirrors.
func locations(table *gennode.RegistryTable) []*string {
	all := []*string{&table.Location}
	for i := range table.Mirrors {
		all = append(all, &table.Mirrors[i].Location)
	}
	return all
}

func decodeConfs(c *gennode.RegistriesConf) {
	for _, file := range c.Confs {
		if file.Encoding == gennode.UTF16WithBOM {
			file.Encoding = gennode.UTF8
		}
	}
}

func upgradeDropIns(c *gennode.RegistriesConf) {
	for _, file := range c.Confs[1:] {
		file.Version1 = false
	}
}

// respellConfs gives every host its usual name. Of two tables for one prefix, that with the usual name counts.
func respellConfs(c *gennode.RegistriesConf) {
	usual := func(name string) string {
		host, _, _ := strings.Cut(name, "/")
		return gennode.Usual(host) + name[len(host):]
	}
	c.Image.Host = gennode.Usual(c.Image.Host)
	tables := registryTables(c)
	for _, file := range c.Confs {
		file.Tables = slices.DeleteFunc(file.Tables, func(table *gennode.RegistryTable) bool {
			prefix := usual(prefixOf(table))
			return prefix != prefixOf(table) && slices.ContainsFunc(tables, func(other *gennode.RegistryTable) bool { return prefixOf(other) == prefix })
		})
	}
	for _, table := range tables {
		table.Prefix = usual(table.Prefix)
		for _, location := range locations(table) {
			*location = usual(*location)
		}
	}
}

// dropCarriedPorts changes the tables that could match only the part of the image's
// host before its port. They lose their mirrors, and a location elsewhere becomes
// one that skopeo refuses before it sends anything.
func dropCarriedPorts(c *gennode.RegistriesConf) {
	if !strings.Contains(c.Image.Host, ":") {
		return
	}
	for i, table := range registryTables(c) {
		prefix := prefixOf(table)
		if strings.ContainsAny(prefix, ":/") {
			continue
		}
		if table.Mirrors = nil; table.Location != "" && strings.TrimSuffix(table.Location, "/") != prefix {
			table.Location = fmt.Sprint("refused.example/", i)
		}
	}
}

// closePlainPorts turns off plain HTTP at the servers where a TLS handshake can fail half way.
func closePlainPorts(c *gennode.RegistriesConf) {
	for host, server := range c.Servers {
		if server.Listens == gennode.TLSAndPlain && server.NeedsCertificate {
			server.Listens = gennode.PublicTLS
			c.Servers[host] = server
		}
	}
}

// addLibrary puts "library/" into each location that would give the image a name of one segment on Docker Hub.
func addLibrary(c *gennode.RegistriesConf) {
	name := c.Image.Name()
	for _, table := range registryTables(c) {
		rest, matches := strings.CutPrefix(name, prefixOf(table))
		if strings.HasPrefix(prefixOf(table), "*.") {
			rest, matches = name[strings.IndexByte(name, '/'):], true
		}
		if !matches || (rest != "" && rest[0] != '/') {
			continue
		}
		for _, location := range locations(table) {
			below, onHub := strings.CutPrefix(strings.TrimSuffix(*location, "/"), gennode.Hub)
			if onHub && strings.Count(below+rest, "/") == 1 {
				table.Prefix, *location = prefixOf(table), gennode.Hub+"/library"+below
			}
		}
	}
}

// refusesShortName asks the library of Podman and CRI-O what a short name means,
// since skopeo takes every one for a name on Docker Hub.
func refusesShortName(t *testing.T, c *gennode.RegistriesConf, peer *pull) bool {
	if c.Image.Host != "" {
		return false
	}
	var elsewhere bool
	inDir(t, c.Files(), func(home string) pull {
		resolved, err := shortnames.Resolve(&types.SystemContext{
			SystemRegistriesConfPath:    filepath.Join(home, gennode.ConfPath),
			SystemRegistriesConfDirPath: filepath.Join(home, gennode.ConfPath+".d"),
			UserShortNameAliasConfPath:  filepath.Join(home, "aliases.conf"),
			ShortNameMode:               new(types.ShortNameModeDisabled), // This lists every candidate, and prompts for none.
		}, c.Image.String())
		// An error means a broken file, which skopeo refuses too, or no alias and no search list.
		elsewhere = err == nil && slices.ContainsFunc(resolved.PullCandidates, func(candidate shortnames.PullCandidate) bool {
			return candidate.Value.Name() != c.Image.Name()
		})
		return pull{}
	})
	if elsewhere {
		*peer = pull{}
	}
	return elsewhere
}

func refusesUnusableMirror(c *gennode.RegistriesConf, peer *pull, ours pull) bool {
	unusable := slices.ContainsFunc(c.Confs, func(f *gennode.ConfFile) bool { return f.Mistake == gennode.UnusableMirror })
	if !unusable || !ours.loadFailed {
		return false
	}
	*peer = pull{}
	return true
}
