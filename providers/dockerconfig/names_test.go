//go:build unix

package dockerconfig_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
)

func TestNamesThatAHelperIsAskedFor(t *testing.T) {
	const hub = "https://index.docker.io/v1/"
	for _, tt := range []struct{ name, config, repo, holds, asked string }{
		{"the host", `"credsStore": "h"`, app, "reg.example", "reg.example"},
		{"with its port", `"credsStore": "h"`, "reg.example:443/app", "reg.example:443", "reg.example reg.example:443"},
		{"as a URL", `"credsStore": "h"`, "reg.example:5000/app", "https://reg.example:5000", "reg.example:5000 https://reg.example:5000"},
		{"never the image's own spelling", `"credsStore": "h"`, "REG.example/app", "", "reg.example reg.example:443 https://reg.example"},
		{"as an empty entry spells it", `"credsStore": "h", "auths": {"Reg.Example:443": {}}`, app, "Reg.Example:443", "Reg.Example:443"},
		{"as credHelpers spells it", `"credHelpers": {"https://reg.example/v2/": "h"}`, app, "https://reg.example/v2/", "https://reg.example/v2/"},
		{"and then as usual", `"credHelpers": {"Reg.example": "h"}`, app, "reg.example", "Reg.example reg.example"},
		{"Docker Hub for Docker", `"credsStore": "h", "auths": {"docker.io": {}, "` + hub + `": {}, "` + hub + `access-token": {}}`, "nginx", hub, hub},
		{"Docker Hub for Podman", `"credsStore": "h"`, "nginx", "docker.io", hub + " docker.io"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			n := rig.Network(t)
			rig.Script(t, n, "docker-credential-h", `name=$(cat); echo "$name" >> "$HOME/asked"
[ "$name" = "`+tt.holds+`" ] && echo '{"Username": "u", "Secret": "p"}' || { echo credentials not found in native keychain; exit 1; }`)
			n.WriteFile(config, []byte("{"+tt.config+"}"))
			logins, err := rig.Logins(t, newChain(t), tt.repo)
			rig.Error(t, err, keychain.Unauthorized)
			rig.Equal(t, "it has a login", len(logins) == 1, tt.holds != "")
			asked, _ := os.ReadFile(filepath.Join(os.Getenv("HOME"), "asked"))
			rig.Equal(t, "names", strings.Join(strings.Fields(string(asked)), " "), tt.asked)
		})
	}
}

func TestPodmansHelpers(t *testing.T) {
	const conf = ".config/containers/registries.conf"
	start := func(t *testing.T, files ...string) *keychain.Chain {
		n := rig.Network(t)
		n.Setenv("CONTAINERS_REGISTRIES_CONF", "")
		for _, name := range []string{"a", "b"} {
			rig.Script(t, n, "docker-credential-"+name, `echo '{"Username": "`+name+`", "Secret": "p"}'`)
		}
		n.WriteFile(config, []byte(rig.Auths("reg.example", "docker:p")))
		n.WriteFile(".config/containers/auth.json", []byte(rig.Auths("reg.example", "podman:p")))
		for i := 0; i < len(files); i += 2 {
			n.WriteFile(files[i], []byte(files[i+1]))
		}
		return newChain(t)
	}
	for name, text := range rig.AsSaved("credential-helpers = [\"a\", \"containers-auth.json\", \"b\"]\n[[registry]]\nlocation = \"r.example\"\n") {
		t.Run("stand around its files, "+name, func(t *testing.T) {
			_ = wantLogins(t, start(t, conf, string(text)), app, "docker:p", "a:p", "podman:p", "b:p")
		})
	}
	t.Run("a drop-in replaces the list", func(t *testing.T) {
		chain := start(t, conf, `credential-helpers = ["a"]`, conf+".d/10.conf", `credential-helpers = ["b"]`, conf+".d/20.conf", "", conf+".d/30.bak", "[")
		_ = wantLogins(t, chain, app, "docker:p", "b:p", "podman:p")
	})
	t.Run("a broken file is a note", func(t *testing.T) {
		err := wantLogins(t, start(t, conf, "credential-helpers = ["), app, "docker:p", "podman:p")
		rig.Error(t, err, keychain.Unauthorized, "registries.conf: line 1")
	})
}
