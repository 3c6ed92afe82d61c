//go:build unix && !disable_pullsecrets

package main

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
)

const forbidden = "forbidden"

// doctor runs the program against an API server that has the objects, each under its
// name, and a registry whose address replaces REGISTRY. That shows only the image "old".
func doctor(t *testing.T, user, args string, objects map[string]string) string {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/v2/old/") {
			w.Header().Set("Content-Type", "application/vnd.docker.distribution.manifest.v1+json")
			_, _ = io.WriteString(w, `{"schemaVersion": 1, "architecture": "amd64"}`)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="r"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer registry.Close()
	fill := strings.NewReplacer("REGISTRY", registry.Listener.Addr().String()).Replace
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch object := objects[path.Base(r.URL.Path)]; object {
		case "":
			w.WriteHeader(http.StatusNotFound)
		case forbidden:
			w.WriteHeader(http.StatusForbidden)
		default:
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, fill(object))
		}
	}))
	defer api.Close()
	kubeconfig := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(kubeconfig, fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}], users: [{name: u, user: {%s}}]}`, api.URL, user), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", kubeconfig)

	var out strings.Builder
	code := run(t.Context(), strings.Fields(fill("-plain-http REGISTRY "+args)), &out, &out)
	return fmt.Sprintf("%sexit %d", &out, code)
}

func pod(image, more string) string {
	return `{"spec": {"containers": [{"image": "REGISTRY/` + image + `"}]` + more + `}}`
}

func TestAdvice(t *testing.T) {
	const withSecret = `, "imagePullSecrets": [{"name": "regcred"}]`
	opaque := `{"type": "Opaque", "data": {".dockerconfigjson": "` + base64.StdEncoding.EncodeToString([]byte(`{"auths": {"r.example": {}}}`)) + `"}}`
	for name, tt := range map[string]struct {
		args           string
		objects        map[string]string
		want, unwanted string
	}{
		"a ServiceAccount that cannot be read keeps its secrets": {"pod/web", map[string]string{"web": pod("app", ""), "default": forbidden}, "in the pod's template", "patch"},
		"a secret that cannot be read is not overwritten":        {"pod/web", map[string]string{"web": pod("app", ""), "pull-secret": forbidden}, "create secret", "apply"},
		"a tenant's text does not reach the terminal": {
			"pod/web", map[string]string{"web": pod("app", ""), "default": `{"imagePullSecrets": [{"name": "a\u009b2J"}, {"name": "kept"}]}`}, `[{"name":"kept"},{"name":"pull-secret"}]`, "\u009b",
		},
		"a secret of the wrong type":        {"pod/web", map[string]string{"web": pod("app", withSecret), "regcred": opaque}, `secret default/regcred has the type "Opaque"`, "is for"},
		"a secret that doctor may not read": {"pod/web", map[string]string{"web": pod("app", withSecret), "regcred": forbidden}, "exit 2", "create secret"},
		"a platform that does not parse":    {"-platform arm64 REGISTRY/old", nil, "exit 2", "A pull would work"},
		"a manifest of schema 1":            {"pod/web", map[string]string{"web": pod("old", "")}, "containerd 2.1", "FAIL"},
		"a container that never pulls": {
			"pod/web", map[string]string{"web": `{"spec": {"containers": [{"name": "app", "image": "REGISTRY/old", "imagePullPolicy": "Never"}]}}`}, `"app" has imagePullPolicy Never`, "FAIL",
		},
		"a Windows node": {"pod/web", map[string]string{
			"web": pod("old", `, "nodeName": "win"`),
			"win": `{"metadata": {"labels": {"kubernetes.io/os": "windows", "kubernetes.io/arch": "amd64", "node.kubernetes.io/windows-build": "10.0.17763"}}}`,
		}, "not built for windows/amd64:10.0.17763", "would work"},
		"no login of this machine is named": {"-providers pullsecrets pod/web", map[string]string{"web": pod("app", "")}, "own identity is not known", "stood in"},
	} {
		t.Run(name, func(t *testing.T) {
			if out := doctor(t, "", tt.args, tt.objects); !strings.Contains(out, tt.want) || strings.Contains(out, tt.unwanted) {
				t.Errorf("got:\n%s\nwant %q, and not %q", out, tt.want, tt.unwanted)
			}
		})
	}
}

func TestAdviceWithoutARegistry(t *testing.T) {
	const ecr = "111122223333.dkr.ecr.us-west-2.amazonaws.com"
	for reason, want := range map[keychain.Reason]string{keychain.Unauthorized: "-local-logins", keychain.Canceled: "run doctor again", keychain.Blocked: "run doctor again"} {
		s := subject{reader: new(keychaintest.Cluster), workload: keychain.Workload{Namespace: "shop"}}
		d := diagnosis{Report: resolve.Report{Image: resolve.Image{Repository: ecr + "/app"}, Reads: make([]resolve.Read, 1)}, Error: &keychain.Error{Reason: reason}}
		if s.advise(t.Context(), nil, &d); !strings.Contains(d.Fix, want) {
			t.Errorf("the fix for %s is %q, want %q", reason, d.Fix, want)
		}
	}
}

func TestAKubeconfigPluginThatHangs(t *testing.T) {
	// The plugin ends when the test's directory is removed, or else after ten seconds.
	script := fmt.Sprintf("for i in $(seq 100); do [ -d %q ] && sleep 0.1; done", t.TempDir())
	user := fmt.Sprintf("exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: sh, args: [-c, %q]}", script)
	if out := doctor(t, user, "-timeout 50ms pod/web", nil); !strings.Contains(out, "gave up waiting") || !strings.HasSuffix(out, "exit 2") {
		t.Errorf("got:\n%s", out)
	}
}
