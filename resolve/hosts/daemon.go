package hosts

import (
	"bytes"
	"cmp"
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

// parseDockerDaemon reads Docker's daemon.json.
func (l *loader) parseDockerDaemon(data []byte) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	var file daemonFile
	if err := textfile.CheckValues(data, ",[{"); err != nil {
		return err
	}
	if err := textfile.JSON(data, &file); err != nil {
		return err
	}
	return cmp.Or(l.addHubMirrors(file.Mirrors), addInsecureRegistries(&l.spec, file.Insecure))
}

// addHubMirrors adds registry-mirrors, which Docker uses for Docker Hub only.
func (l *loader) addHubMirrors(urls []string) error {
	var targets []route.Target
	for i, url := range urls {
		addr, err := parseAddress(url)
		switch {
		case err != nil, addr.scheme == route.SchemeDefault:
			return fmt.Errorf("registry-mirrors[%d]: %w", i, errNotURL)
		case addr.extras:
			return fmt.Errorf("registry-mirrors[%d]: %w", i, errURLExtra)
		}
		targets = append(targets, route.Target{Host: addr.host, Root: addr.root(), Serves: route.Pulls, Settings: byScheme[addr.scheme]})
	}
	if targets != nil {
		rule := &route.Rule{Source: l.opts.DockerDaemon, Targets: append(targets, route.Target{Serves: route.Everything})}
		l.addLayer("", route.Layer{Rules: route.Index[*route.Rule]{{Host: regname.Hub}: rule}})
	}
	return nil
}

func addInsecureRegistries(spec *route.Spec, entries []string) error {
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
		case !regname.ValidHost(host):
			return fmt.Errorf("insecure-registries[%d]: not a host[:port] or a CIDR", i)
		case regname.Host(host) != regname.Hub: // Docker always verifies Docker Hub.
			spec.AddHost(regname.Host(host), insecure)
		}
	}
	return nil
}
