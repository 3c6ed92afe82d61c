package hosts

import (
	"bytes"
	"fmt"
	"net/netip"
	"strings"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// A daemonFile holds the keys of Docker's daemon.json that concern registries.
type daemonFile struct {
	Mirrors  []string `json:"registry-mirrors"`
	Insecure []string `json:"insecure-registries"`
}

// loadDockerDaemon reads Docker's daemon.json.
func loadDockerDaemon(spec *route.Spec, path string) error {
	if path == "" {
		return nil
	}
	data, err := readFile(path)
	if err != nil {
		return err
	}
	return inFile(path, parseDockerDaemon(spec, data, path))
}

func parseDockerDaemon(spec *route.Spec, data []byte, path string) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	var file daemonFile
	if err := textfile.JSON(data, &file); err != nil {
		return err
	}
	if err := addHubMirrors(spec, file.Mirrors, path); err != nil {
		return err
	}
	return addInsecureRegistries(spec, file.Insecure)
}

// addHubMirrors adds registry-mirrors, which Docker uses for Docker Hub only.
func addHubMirrors(spec *route.Spec, urls []string, path string) error {
	var targets []route.Target
	seen := map[address]bool{}
	for i, url := range urls {
		addr, err := parseAddress(url)
		switch {
		case err != nil, addr.scheme == route.SchemeDefault:
			return fmt.Errorf("registry-mirrors[%d]: %w", i, errNotURL)
		case addr.extras:
			return fmt.Errorf("registry-mirrors[%d]: %w", i, errURLExtra)
		case seen[addr]:
			continue
		}
		seen[addr] = true
		targets = append(targets, route.Target{Host: addr.host, Root: addr.root(), Serves: route.Pulls, Settings: &route.Settings{Scheme: addr.scheme}})
	}
	if targets == nil {
		return nil
	}
	var layer route.Layer
	layer.Rules.Set(route.Prefix{Host: regname.Hub}, &route.Rule{Source: path, Targets: append(targets, route.Target{Serves: route.Everything})})
	spec.Files = append(spec.Files, layer)
	return nil
}

func addInsecureRegistries(spec *route.Spec, entries []string) error {
	insecure := &route.Settings{Scheme: route.HTTPSThenHTTP, SkipVerify: true}
	for i, entry := range entries {
		entry = regname.Lower(entry)
		entry = strings.TrimPrefix(strings.TrimPrefix(entry, "http://"), "https://")
		if network, err := netip.ParsePrefix(entry); err == nil {
			spec.Networks = append(spec.Networks, route.Network{Range: network, Settings: insecure})
			continue
		}
		host := strings.TrimSuffix(entry, "/")
		if ip, err := netip.ParseAddr(host); err == nil && ip.Is6() {
			host = "[" + host + "]"
		}
		switch {
		case !validHost(host):
			return fmt.Errorf("insecure-registries[%d]: not a host[:port] or a CIDR", i)
		case regname.Host(host) != regname.Hub: // Docker always verifies Docker Hub.
			spec.AddHost(regname.Host(host), insecure)
		}
	}
	return nil
}
