//go:build unix

package main

import (
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const forbidden = "forbidden"

// doctor runs the program against an API server that has the objects, each under its
// name, with the one named "-" as its input, and against a registry whose address replaces REGISTRY. That shows only the image "old".
func doctor(t *testing.T, user, args string, objects map[string]string) string {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/v2/old/") {
			w.Header().Set("Content-Type", "application/vnd.docker.distribution.manifest.v1+prettyjws")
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
	code := run(t.Context(), strings.Fields(fill("-plain-http REGISTRY "+args)), strings.NewReader(fill(objects["-"])), &out, &out)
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
		"a manifest of schema 1":            {"pod/web", map[string]string{"web": pod("old", "")}, "schema 1, which containerd 2.2 and later", "FAIL"},
		"a container that never pulls": {
			"pod/web", map[string]string{"web": `{"spec": {"containers": [{"name": "app", "image": "REGISTRY/old", "imagePullPolicy": "Never"}]}}`}, `"app" has imagePullPolicy Never`, "exit 1",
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

const (
	oldNode    = `{"status": {"nodeInfo": {"architecture": "amd64", "containerRuntimeVersion": "containerd://1.7.0"}}}`
	onOldNode  = `, "nodeName": "old-node"`
	deployment = `{"kind": "Deployment", "metadata": {"name": "shop", "namespace": "default"}, "spec": {"selector": {"matchLabels": {"app": "shop"}},
		"template": {"spec": {"nodeName": "old-node", "containers": [{"image": "REGISTRY/old"}]}}}}`
	manifests = `# a comment
---
kind: Service
spec: {selector: {app: shop}}
---
kind: CronJob
metadata: {name: nightly}
spec: {jobTemplate: {spec: {template: {spec: {nodeName: old-node, imagePullSecrets: [{name: new}], containers: [{image: "REGISTRY/app"}]}}}}}
---
kind: Secret
metadata: {name: new}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths": {"REGISTRY": {"username": "u", "password": "hunter2"}}}'}
`
)

func podList(pods ...string) string {
	for i, image := range pods {
		pods[i] = fmt.Sprintf(`{"metadata": {"name": "p%d", "namespace": "shop"}, %s`, i, pod(image, onOldNode)[1:])
	}
	return `{"items": [` + strings.Join(append(pods, `{"status": {"phase": "Succeeded"}, "spec": {"containers": [{"image": "done"}]}}`), ",") + `]}`
}

func TestHabitsOfKubectl(t *testing.T) {
	for name, tt := range map[string]struct {
		args    string
		objects map[string]string
		want    []string
	}{
		"a workload with no pod":     {"deploy/shop", map[string]string{"shop": deployment}, []string{"A pull would work", "exit 0"}},
		"a workload with an old pod": {"deploy shop", map[string]string{"shop": deployment, "pods": podList("app")}, []string{"/app (shop/p0)", "/old (default/deployment/shop)", "exit 1"}},
		"a template that its pod hides": {
			"deploy/shop", map[string]string{"shop": strings.Replace(deployment, "/old", "/app", 1), "pods": `{"items": [{"metadata": {"namespace": "default"}, "spec": {"containers": [{"image": "REGISTRY/app:1"}]},
				"status": {"containerStatuses": [{"imageID": "x"}]}}]}`}, []string{"on the node already", "wants a login", "exit 1"},
		},
		"all workloads of a kind":     {"deployments", map[string]string{"deployments": `{"items": [` + deployment + `]}`}, []string{"default/deployment/shop", "exit 0"}},
		"a workload that is not here": {"deploy/shop", nil, []string{"reading deployment default/shop", "exit 2"}},
		"a namespace, with a line for each image and cause": {
			"-n shop", map[string]string{"pods": podList("old", "app", "app", "app")}, []string{"FAIL  127.0.0.1", "/app  shop/p1 and 2 more  Unauthorized: the registry wants a login", "/old  shop/p0 ", "exit 1"},
		},
		"every namespace, as JSON":        {"-A -o json", map[string]string{"pods": podList("old", "old")}, []string{`{"ok":true,"verdict":"works"`, `"pods":["shop/p0","shop/p1"]}` + "\nexit 0"}},
		"labels that no pod has":          {"-l app=x", map[string]string{"pods": podList()}, []string{"found no pod", "exit 2"}},
		"a pod's bare name":               {"-n shop web", map[string]string{"web": pod("app", "")}, []string{"write pod/ before it", "exit 2"}},
		"manifests with their own secret": {"-f -", map[string]string{"-": manifests}, []string{"refused the login in secret default/new", "exit 1"}},
		"manifests as Windows saves them": {"-f -", map[string]string{"-": "\ufeff" + strings.ReplaceAll(manifests, "\n", "\r\n")}, []string{"refused the login in secret default/new", "exit 1"}},
		"a list in JSON":                  {"-f -", map[string]string{"-": `{"kind": "List", "items": [` + deployment + `]}`}, []string{"exit 0"}},
		"manifests that do not parse":     {"-f -", map[string]string{"-": "kind: Secret\nstringData:\n  a: *hunter2\n"}, []string{"document 1 is not YAML or JSON", "exit 2"}},
		"manifests with no pod":           {"-f -", map[string]string{"-": "kind: Service"}, []string{"found no pod", "exit 2"}},
		"a workload with no container":    {"-f -", map[string]string{"-": "kind: Job"}, []string{"the job has no template with a container", "exit 2"}},
		"no cluster, and a runtime":       {"-runtime containerd://2.1.0 REGISTRY/old", nil, []string{"schema 1, which containerd 2.1 does not pull", "exit 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			objects := map[string]string{"old-node": oldNode}
			maps.Copy(objects, tt.objects)
			out := doctor(t, "", tt.args, objects)
			if slices.ContainsFunc(tt.want, func(want string) bool { return !strings.Contains(out, want) }) || strings.Contains(out, "hunter2") {
				t.Errorf("got:\n%s\nwant %q", out, tt.want)
			}
		})
	}
}

func TestWhoseLoopbackItIs(t *testing.T) {
	nodesAt := func(addresses ...string) string {
		for i, address := range addresses {
			addresses[i] = fmt.Sprintf(`{"status": {"addresses": [{"type": "Hostname", "address": "n"}, {"type": "InternalIP", "address": %q}]}}`, address)
		}
		return `{"items": [` + strings.Join(addresses, ",") + `]}`
	}
	const notAsked, asked = "the node's own loopback address, which cannot be reached from here", "A pull would work"
	for name, tt := range map[string]struct{ nodes, flags, want string }{
		"a node with an address of its own, as in kind": {nodesAt("192.0.2.7"), "", notAsked},
		"a node that is this machine":                   {nodesAt("127.0.0.1"), "", asked},
		"one node of each kind":                         {nodesAt("127.0.0.1", "192.0.2.7"), "", notAsked},
		"nodes that may not be listed":                  {forbidden, "", notAsked},
		"no node, and an API server on this machine":    {nodesAt(), "", asked},
		"doctor is on the node":                         {nodesAt("192.0.2.7"), "-system-hosts ", asked},
	} {
		t.Run(name, func(t *testing.T) {
			out := doctor(t, "", tt.flags+"pod/web", map[string]string{"web": pod("old", onOldNode), "old-node": oldNode, "nodes": tt.nodes})
			if !strings.Contains(out, tt.want) || strings.HasSuffix(out, "exit 2") != (tt.want == notAsked) {
				t.Errorf("got:\n%s\nwant %q", out, tt.want)
			}
		})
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
