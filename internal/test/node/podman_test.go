package node

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Podman pulls with the library that CRI-O uses, and --creds gives it a login as CRI-O does the kubelet's.
func TestPodman(t *testing.T) {
	var all []*testCase
	for kind := range 8 {
		if kind == 0 || *sweep == "" {
			all = append(all, newCases(len(nodeKinds)+kind)...)
		}
	}
	theInternet().publish(t, all)
	t.Setenv("PATH", tools+"/podman/bin:"+os.Getenv("PATH")) // for conmon, which it wants even to pull
	t.Setenv("PODMAN_IGNORE_CGROUPSV1_WARNING", "1")
	var count tally
	forEach(all, func(c *testCase) {
		dir := filepath.Join(work, "podman", c.name())
		conf := write(t, dir+"/registries.conf", c.registriesConf(t))
		ours := []string{"-runtime", "cri-o://1.33.0", "-system-hosts", "-registries-conf", conf}
		// This build reads no registries.conf but its own, so each run gets the case's in that place.
		theirs := []string{"--mount", "sh", "-c", `mount --bind "$0" "$1" && shift && exec podman "$@"`, conf, tools + "/podman/etc/containers/registries.conf",
			"--root", dir + "/root", "--runroot", "/run/" + c.name(), "--tmpdir", dir + "/tmp", "--storage-driver", "vfs", "--events-backend", "none",
			"pull", "--quiet", "--retry", "0", "--signature-policy", write(t, dir+"/policy.json", `{"default":[{"type":"insecureAcceptAnything"}]}`)}
		if login := c.pick("login", 75, "good", "good", "good", "good", "stale"); login != "" {
			password := map[string]string{"good": goodPassword, "stale": "old"}[login]
			logins := fmt.Sprintf(`{"auths":{%q:{"username":"alice","password":%q}}}`, c.keyForKubelet(), password)
			ours, theirs = append(ours, "-node-docker-config", write(t, dir+"/config.json", logins)), append(theirs, "--creds", "alice:"+password)
		}
		a := askDoctor(t, nil, append(ours, c.reference)...)
		out, err := exec.CommandContext(t.Context(), "unshare", append(theirs, c.reference)...).CombinedOutput()
		count.add(t, c, a, err == nil && !c.content.cannotRun, string(out))
	})
	count.report(t, "podman")
}

// keyForKubelet returns the key that matches the image. The kubelet takes every short name for one on Docker Hub.
func (c *testCase) keyForKubelet() string {
	if !strings.HasPrefix(c.reference, c.registry()) {
		return "docker.io"
	}
	return c.registry()
}

// registriesConf returns the file for a case. It may give the case a short name.
func (c *testCase) registriesConf(t *testing.T) string {
	search := map[string]string{"": "'docker.io'", "none": "", "two": "'unknown.test', 'docker.io'"}[c.pick("search", 15, "none", "none", "two")]
	var alias string
	if host := c.registry(); strings.HasPrefix(host, "r") {
		switch c.pick("short name", 15, "alias", "search list", "neither") {
		case "alias":
			alias = fmt.Sprintf("%q = %q\n", "team/"+c.name(), c.repository)
			c.reference = strings.TrimPrefix(c.reference, host+"/")
		case "search list":
			search, c.reference = fmt.Sprintf("%q", host), strings.TrimPrefix(c.reference, host+"/")
		case "neither":
			search, c.reference = "", strings.TrimPrefix(c.reference, host+"/")
		}
	}
	location := c.registry() + map[string]string{"path": "/team", "other path": "/other"}[c.pick("prefix", 20, "path", "path", "other path")]
	if c.pick("prefix", 12, "other spelling") != "" {
		location = c.otherSpelling()
	}
	where := fmt.Sprintf("location = %q\n", location)
	if c.mirrors != nil {
		where = cmp.Or(map[string]string{
			"wildcard": "prefix = '*.test'\n", "the same as the location": fmt.Sprintf("prefix = %q\n", location) + where,
			"moved": fmt.Sprintf("prefix = %q\nlocation = '%s/moved'\n", location, c.mirrors[0].host), "of a repository": fmt.Sprintf("location = %q\n", c.repository),
			"without the port": fmt.Sprintf("location = %q\n", strings.Split(location, ":")[0]),
			"with a slash":     fmt.Sprintf("location = '%s/'\n", location),
		}[c.pick("prefix", 40, "wildcard", "the same as the location", "moved", "of a repository", "without the port", "with a slash")], where)
	}
	text := fmt.Sprintf("unqualified-search-registries = [%s]\n[aliases]\n%s[[registry]]\n%s%s", search, alias, where, c.insecure(t, c.origin))
	if c.pick("registry", 8, "blocked") != "" {
		text += "blocked = true\n"
	}
	byDigest := c.mirrors != nil && c.pick("registry", 10, "mirror-by-digest-only") != ""
	if byDigest {
		text += "mirror-by-digest-only = true\n"
	}
	for _, mirror := range c.mirrors {
		text += fmt.Sprintf("[[registry.mirror]]\nlocation = '%s/copy'\n%s", mirror.host, c.insecure(t, mirror))
		if from := c.pick("mirror", 35, "tag-only", "digest-only"); from != "" && !byDigest {
			text += fmt.Sprintf("pull-from-mirror = %q\n", from)
		}
	}
	return text
}

// insecure returns the key that a site needs, unless that is left out or the site gets a directory with its CA.
func (c *testCase) insecure(t *testing.T, s *site) string {
	switch {
	case s.tls == "" && !slices.Contains(localHosts, s.host), c.pick("trust", 25, "none") != "":
	case s.tls == "client certificate":
		write(t, filepath.Join("/etc/docker/certs.d", s.host, "client.cert"), pemOf(theInternet().private))
		write(t, filepath.Join("/etc/docker/certs.d", s.host, "client.key"), keyPEM(theInternet().private))
	case s.tls == "private CA" && c.pick("trust", 60, "ca.crt") != "":
		write(t, filepath.Join("/etc/docker/certs.d", s.host, "ca.crt"), pemOf(theInternet().private))
	default:
		return "insecure = true\n"
	}
	return ""
}
