package dockerconfig_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/dockerconfig"
)

const (
	config = ".docker/config.json"
	app    = "reg.example/team/app"
	secret = keychaintest.SecretMark
)

func newChain(t *testing.T, paths ...string) *keychain.Chain {
	return rig.Chain(t, keychain.Options{}, dockerconfig.New(dockerconfig.Options{Paths: paths}))
}

func wantLogins(t *testing.T, chain *keychain.Chain, repo string, want ...string) error {
	t.Helper()
	got, err := rig.Logins(t, chain, repo)
	rig.Equal(t, fmt.Sprintf("logins (%v)", err), got, want)
	return err
}

func b64(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

func TestKeys(t *testing.T) {
	for _, tt := range []struct {
		key, repo string
		match     bool
	}{
		{"docker.io", "acme/app", true},
		{"https://index.docker.io/v1/", "nginx", true},
		{"registry-1.docker.io", "docker.io/acme/app", true},
		{"index.docker.io/library", "registry-1.docker.io/library/nginx", true},
		{"https://reg.example/", app, true},
		{"HTTP://Reg.Example/v2/", app, true},
		{" reg.example ", app, true},
		{"reg.example", "REG.example:443/app", true},
		{"reg.example:443", app, true},
		{"reg.example", "reg.example:80/app", false},
		{"reg.example:80", app, false},
		{"reg.example", "reg.example.other.test/app", false},
		{"reg.example/team", app, true},
		{"reg.example/team/app/", app, true},
		{"reg.example/team", "reg.example/team-b/app", false},
		{"https://reg.example/other", app, true},
		{"*.example", app, false},
		{"[::1]:5000", "[::1]:5000/app", true},
		{"fd00::1", "[fd00::1]/app", true},
		{"fd00::1", "[fd00::1]:5000/app", false},
		{"oci://reg.example", app, true},
		{"reg.example:", app, true},
		{"https://reg.example:/v2/", app, true},
		{"reg.example/v2/team", app, true},
		{"reg.example/v2/team", "reg.example/v2/team/app", true},
		{"reg.example/v2/team", "reg.example/v2/other", false},
	} {
		t.Run(tt.key+" for "+tt.repo, func(t *testing.T) {
			rig.Network(t).WriteFile(config, []byte(rig.Auths(tt.key, "u:p")))
			got, _ := rig.Logins(t, newChain(t), tt.repo)
			rig.Equal(t, "matches", len(got) == 1, tt.match)
		})
	}
	t.Run("a key for another path is a note", func(t *testing.T) {
		rig.Network(t).WriteFile(config, []byte(rig.Auths("reg.example/team-a/app", "u:p")))
		rig.Error(t, wantLogins(t, newChain(t), "reg.example/team-b/db"), keychain.Unauthorized, `has the key "reg.example/team-a/app"`)
	})
	t.Run("the most specific comes first", func(t *testing.T) {
		rig.Network(t).WriteFile(config, []byte(rig.Auths("https://reg.example", "url:p", "reg.example", "host:p", "reg.example/team", "team:p", app, "app:p")))
		_ = wantLogins(t, newChain(t), app, "app:p", "team:p", "host:p", "url:p")
	})
}

func TestFields(t *testing.T) {
	for entry, want := range map[string]string{
		`{"auth": "Ym90OnB3MQ=="}`:                                     "bot:pw1",
		`{"auth": "Ym90OnB3MQ"}`:                                       "bot:pw1",
		`{"auth": "Ym90\r\nOnB3\nMQ=="}`:                               "bot:pw1",
		`{"Username": "bot", "PASSWORD": " pä ", "email": "a@b.test"}`: "bot: pä ",
		`{"username": "ci:bot", "password": "a:b:c", "auth": "` + b64("ci:bot:a:b:c") + `"}`: "ci:bot:a:b:c",
		`{"username": "old", "password": "old", "auth": "` + b64("new:a:b") + `"}`:           "new:a:b",
		`{"auth": "` + b64("bot:") + `", "identitytoken": "refresh"}`:                        "identitytoken:refresh",
		`{"registrytoken": "bearer"}`:                                                        "registrytoken:bearer",
	} {
		t.Run(entry, func(t *testing.T) {
			rig.Network(t).WriteFile(config, []byte(`{"auths": {"reg.example": `+entry+`}}`))
			result, err := dockerconfig.New(dockerconfig.Options{}).Fetch(t.Context(), rig.Request(app))
			rig.NoError(t, err)
			if strings.HasPrefix(want, "ci:bot") {
				rig.Equal(t, "the user", result.Credentials[0].Config.Username, "ci:bot")
			}
			_ = wantLogins(t, newChain(t), app, want)
		})
	}
}

func TestBrokenEntrySpoilsNoOther(t *testing.T) {
	path := rig.Network(t).WriteFile(config, []byte(`{"auths": {
		"nocolon.example": {"auth": "`+b64(secret)+`"}, "junk.example": {"auth": "!`+secret+`"}, "typed.example": {"password": 12345678},
		"reg example:port": {}, "me:`+secret+`@bad host": {}, "reg.example": {"auth": "`+b64("u:p")+`"}}}`))
	chain := newChain(t)
	rig.Error(t, wantLogins(t, chain, app, "u:p"), keychain.Unauthorized, `key "reg example:port" is not a registry name`, `entry "nocolon.example"`)
	rig.Error(t, wantLogins(t, chain, "other.example/app"), keychain.Unauthorized)
	rig.Equal(t, "degraded by other hosts' entries", chain.Status().Degraded(), false)
	for host, want := range map[string]string{"nocolon": "no colon", "junk": "not base64", "typed": "is not a string"} {
		rig.Error(t, wantLogins(t, chain, host+".example/app"), keychain.InvalidConfig, path, host+".example", want)
	}
}

func TestAsSaved(t *testing.T) {
	for name, data := range rig.AsSaved("{\n\"auths\": {\n\"reg.example\": {\"username\": \"zoë\", \"password\": \"pä𝄞\"}\n}\n}\n") {
		t.Run(name, func(t *testing.T) {
			rig.Network(t).WriteFile(config, data)
			_ = wantLogins(t, newChain(t), app, "zoë:pä𝄞")
		})
	}
	for name, data := range rig.AsSaved("") {
		t.Run("empty, "+name, func(t *testing.T) {
			rig.Network(t).WriteFile(config, data)
			rig.Error(t, wantLogins(t, newChain(t), app), keychain.Unauthorized)
		})
	}
}

func TestBrokenFile(t *testing.T) {
	padded := func(size int) string {
		text := rig.Auths("reg.example", "big:p")
		return text + strings.Repeat(" ", size-len(text))
	}
	for want, text := range map[string]string{
		"cut off at line 2, column 49":         "{\"auths\": {\n\"reg.example\": {\"u\": \"u\", \"password\": \"" + secret,
		"invalid JSON at line 1, column 11":    `{"auths": ` + secret + `}`,
		`"auths" is not a JSON object`:         `{"auths": ["` + secret + `"]}`,
		"invalid JSON at line 1, column 10010": `{"auths": ` + strings.Repeat("[", 1<<20),
		"limit of 16 MiB":                      padded(16<<20 + 1),
	} {
		t.Run(want, func(t *testing.T) {
			n := rig.Network(t)
			path := n.WriteFile(config, []byte(text))
			n.WriteFile(".config/containers/auth.json", []byte(rig.Auths("podman.example", "u:p")))
			chain := newChain(t)
			rig.Error(t, wantLogins(t, chain, app), keychain.InvalidConfig, path, want)
			rig.Error(t, wantLogins(t, chain, "podman.example/app", "u:p"), keychain.Unauthorized, want)
		})
	}
	t.Run("just under the limit", func(t *testing.T) {
		rig.Network(t).WriteFile(config, []byte(padded(16<<20)))
		_ = wantLogins(t, newChain(t), app, "big:p")
	})
}

func TestFileFullToTheLimit(t *testing.T) {
	var text strings.Builder
	for i := 0; text.Len() < 16<<20-100; i++ {
		fmt.Fprintf(&text, `"h%d.test":{"auth":"dTpw"},`, i)
	}
	rig.Network(t).WriteFile(config, []byte(`{"auths":{`+text.String()+`"last":{}}}`))
	_ = wantLogins(t, newChain(t), "h500000.test/app", "u:p")
}

func TestSources(t *testing.T) {
	write := func(n *keychaintest.Network, name, user string) string {
		return n.WriteFile(name, []byte(rig.Auths("reg.example", user+":p")))
	}
	const legacy = `{"reg.example": {"username": "legacy", "password": "p"}}`
	t.Run("in order", func(t *testing.T) {
		n := rig.Network(t)
		n.WriteFile(".dockercfg", []byte(legacy))
		write(n, ".config/containers/auth.json", "xdg")
		write(n, "containers/auth.json", "runtime")
		n.Setenv("REGISTRY_AUTH_FILE", write(n, "named.json", "named"))
		write(n, config, "home")
		n.Setenv("DOCKER_AUTH_CONFIG", rig.Auths("reg.example", "inline:p"))
		_ = wantLogins(t, newChain(t), app, "inline:p", "home:p", "named:p", "runtime:p", "xdg:p", "legacy:p")

		n.Setenv("DOCKER_CONFIG", filepath.Dir(write(n, "elsewhere/config.json", "moved")))
		n.Setenv("REGISTRY_AUTH_FILE", filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"))
		_ = wantLogins(t, newChain(t), app, "inline:p", "moved:p", "runtime:p", "xdg:p", "legacy:p")
	})
	t.Run("explicit paths replace the rest", func(t *testing.T) {
		n := rig.Network(t)
		write(n, config, "home")
		chain := newChain(t, "/no/such/file", write(n, "any.json", "file"), filepath.Dir(write(n, "mount/.dockerconfigjson", "mounted")), n.WriteFile("old/.dockercfg", []byte(legacy)))
		rig.Error(t, wantLogins(t, chain, app, "file:p", "mounted:p", "legacy:p"), keychain.Unauthorized, "/no/such/file: ")
	})
	t.Run("no home, and a Podman file that cannot be read", func(t *testing.T) {
		n := rig.Network(t)
		n.WriteFile("containers/auth.json/in-a-directory", nil)
		n.Setenv("DOCKER_CONFIG", filepath.Dir(write(n, "d/config.json", "u")))
		n.Setenv("HOME", "")
		chain := newChain(t)
		_ = wantLogins(t, chain, app, "u:p")
		rig.Error(t, wantLogins(t, chain, "other.example/app"), keychain.Unauthorized, "is a directory")
	})
}

func TestFilesAreSeenToChange(t *testing.T) {
	n := rig.Network(t)
	synctest.Test(t, func(t *testing.T) {
		chain := newChain(t)
		found := func() string {
			time.Sleep(5 * time.Second)
			auth, err := chain.Resolve(rig.Repo(app))
			rig.NoError(t, err)
			login, err := auth.Authorization()
			rig.NoError(t, err)
			return login.Password
		}
		rig.Equal(t, "with no file", found(), "")
		var path string
		for _, password := range []string{"one", "two"} { // of one size, and one time
			path = n.WriteFile(config, []byte(rig.Auths("reg.example", "u:"+password)))
			rig.NoError(t, os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)))
			rig.Equal(t, "password", found(), password)
		}
		rig.NoError(t, os.Remove(path))
		rig.Equal(t, "after a logout", found(), "")
	})
}

func TestContract(t *testing.T) {
	rig.Network(t).WriteFile(config, []byte(rig.Auths("reg.example", "u:"+secret, app, "v:"+secret, "bad.example", secret)))
	rig.NoError(t, keychaintest.CheckProvider(dockerconfig.New(dockerconfig.Options{}), rig.Request(app), rig.Request("reg.example/other"), rig.Request("bad.example/app")))
}

func Example() {
	network := keychaintest.NewNetwork()
	defer network.Close()
	mounted := network.WriteFile("regcred/.dockerconfigjson", []byte(`{"auths": {"registry.example": {"username": "ci", "password": "hunter2"}}}`))

	chain := keychain.New(keychain.Options{}, dockerconfig.New(dockerconfig.Options{Paths: []string{filepath.Dir(mounted)}}))
	defer chain.Close()
	auth, _ := chain.Resolve(name.MustParseReference("registry.example/app").Context())
	login, _ := auth.Authorization()
	fmt.Println(login.Username)
	// Output: ci
}

func states(chain *keychain.Chain) (rows []string) {
	for _, row := range chain.Status().Rows {
		rows = append(rows, row.Scope+" "+string(row.State))
	}
	return rows
}

func TestBrokenFileIsOneRow(t *testing.T) {
	n := rig.Network(t)
	n.WriteFile(config, []byte(`{"auths": `))
	n.WriteFile(".config/containers/auth.json", []byte(rig.Auths("podman.example", "u:p")))
	synctest.Test(t, func(t *testing.T) {
		var changes atomic.Int64
		chain := rig.Chain(t, keychain.Options{Reporter: func(keychain.Change) { changes.Add(1) }}, dockerconfig.New(dockerconfig.Options{}))
		for i := range 500 {
			rig.Error(t, wantLogins(t, chain, fmt.Sprintf("reg.example/app%d", i)), keychain.InvalidConfig)
			_ = wantLogins(t, chain, fmt.Sprintf("podman.example/app%d", i), "u:p")
		}
		synctest.Wait()
		rig.Equal(t, "rows", states(chain), []string{"files Degraded"})
		rig.Equal(t, "calls of the Reporter", changes.Load(), 1)

		n.WriteFile(config, []byte(rig.Auths("reg.example", "u:p")))
		_ = wantLogins(t, chain, app, "u:p")
		rig.Equal(t, "rows", states(chain), []string{"files Ready"})
		_ = wantLogins(t, chain, "reg.example/app7", "u:p")
	})
}

func TestDirectoryInPlaceOfTheFile(t *testing.T) {
	rig.Network(t).WriteFile(config+"/empty", nil)
	for _, chain := range []*keychain.Chain{newChain(t), newChain(t, filepath.Join(os.Getenv("HOME"), ".docker"))} {
		rig.Error(t, wantLogins(t, chain, app), keychain.Unauthorized, "config.json: is a directory")
		rig.Equal(t, "degraded", chain.Status().Degraded(), false)
	}
}

func TestUTF16WithoutAMark(t *testing.T) {
	rig.Network(t).WriteFile(config, rig.UnmarkedUTF16(rig.Auths("reg.example", "u:p")))
	rig.Error(t, wantLogins(t, newChain(t), app), keychain.InvalidConfig, "save it as UTF-8")
}

func TestEveryAuthFileOfADirectoryIsRead(t *testing.T) {
	n := rig.Network(t)
	for _, name := range []string{"config.json", ".dockerconfigjson", "auth.json", "other.json"} {
		n.WriteFile("mounted/"+name, []byte(rig.Auths("reg.example", name+":p")))
	}
	legacy := n.WriteFile("mounted/.dockercfg", []byte(`{"reg.example": {"username": "legacy", "password": "p"}}`))
	_ = wantLogins(t, newChain(t, filepath.Dir(legacy)), app, "config.json:p", ".dockerconfigjson:p", "auth.json:p", "legacy:p")
}
