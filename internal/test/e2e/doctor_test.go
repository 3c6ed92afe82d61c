package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

// A clinic is the namespace "shop", with an arm64 node and the real registry behind TLS.
type clinic struct {
	api             apiServer
	program, caFile string
	registry        string
	pods            int
}

// runs checks doctor's exit code and that its output has the texts.
func (c *clinic) runs(t *testing.T, code int, args string, texts ...string) string {
	t.Helper()
	stdout, stderr, err := run(t, "", c.program, strings.Fields(args)...)
	t.Logf("doctor %s\n%s%s", args, stdout, stderr)
	exit := new(exec.ExitError)
	if errors.As(err, &exit) && exit.ExitCode() == code {
		err = nil
	} else if err == nil && code != 0 {
		t.Fatalf("it passed, want the exit code %d", code)
	}
	rig.NoError(t, err)
	rig.Contains(t, stdout+stderr, texts...)
	for _, unwanted := range []string{keychaintest.SecretMark, "Options"} {
		rig.Equal(t, unwanted+" is in the output", strings.Contains(stdout+stderr, unwanted), false)
	}
	return stdout
}

// pod creates one, and returns doctor's arguments for it.
func (c *clinic) pod(t *testing.T, image string, secrets ...string) string {
	c.pods++
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", c.pods)},
		Spec:       corev1.PodSpec{NodeName: "arm-1", ServiceAccountName: "app", Containers: []corev1.Container{{Name: "app", Image: c.registry + "/" + image}}},
	}
	for _, name := range secrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	made[*corev1.Pod](t)(c.api.admin.CoreV1().Pods("shop").Create(t.Context(), pod, metav1.CreateOptions{}))
	return "-ca-file " + c.caFile + " -n shop pod/" + pod.Name
}

func (c *clinic) secret(t *testing.T, name, registry, login string) {
	made[*corev1.Secret](t)(c.api.admin.CoreV1().Secrets("shop").Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Type: corev1.SecretTypeDockerConfigJson,
		StringData: map[string]string{corev1.DockerConfigJsonKey: rig.Auths(registry, login)},
	}, metav1.CreateOptions{}))
}

// runsAsJob applies the commands and the Job of doctor's page. No container runs, so the
// program gets what the Job's would: its arguments, its ServiceAccount's token, and no kubeconfig.
func (c *clinic) runsAsJob(t *testing.T, image string) {
	page, err := os.ReadFile("../../../docs/doctor.md")
	rig.NoError(t, err)
	block := func(start string) string {
		return regexp.MustCompile("(?s)\n(" + start + ".*?)```").FindStringSubmatch(string(page))[1]
	}
	mustRun(t, "", "sh", "-ec", block("kubectl -n shop create serviceaccount"))
	args := mustRun(t, block("apiVersion: batch/v1"), "kubectl", "create", "--validate=strict", "-f", "-", "-o", "jsonpath={.spec.template.spec.containers[0].args[*]}")
	pod := c.pod(t, image, "regcred")
	args = strings.Replace(args, "pod/web-0", pod[strings.LastIndex(pod, "pod/"):], 1)
	const inPod = `mount -t tmpfs none /run; account=/run/secrets/kubernetes.io/serviceaccount; mkdir -p $account
kubectl -n shop create token doctor >$account/token; cp "$1" $account/ca.crt
KUBECONFIG= KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=$2 doctor $3`
	rig.Eventually(t, func() error { // RBAC takes a moment
		stdout, stderr, err := run(t, "", "unshare", "--mount", "sh", "-ec", inPod, "sh", c.api.caFile, portOf(c.api.url), args)
		if err != nil || !strings.Contains(stdout, "secret shop/regcred") || !strings.Contains(stdout, "linux/arm64") {
			return errors.Join(err, errors.New(stdout+stderr))
		}
		return nil
	})
}

// fill pushes the images through a second registry on the same storage, which has no TLS and allows deletes.
func fill(t *testing.T, n *keychaintest.Network) (storage, deleted string) {
	t.Setenv("REGISTRY_STORAGE_DELETE_ENABLED", "true")
	d := startDistribution(t, n, "")
	push := func(image string, architectures ...string) (last v1.Image) {
		var index v1.ImageIndex = empty.Index
		for _, architecture := range architectures {
			last, _ = randomImage(t)
			index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: last, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}}})
		}
		rig.NoError(t, remote.WriteIndex(d.tag(t, image), index))
		return last
	}
	push("team/app:v1.2.3", "amd64", "arm64")
	push("team/app:intel", "amd64", "s390x")
	layers, err := push("team/app:hollow", "arm64").Layers()
	rig.NoError(t, err)
	for _, layer := range layers {
		digest, _ := layer.Digest()
		rig.NoError(t, os.RemoveAll(filepath.Join(d.storage, "docker/registry/v2/blobs/sha256", digest.Hex[:2], digest.Hex)))
	}
	deleted = d.push(t, "team/app:old")
	rig.NoError(t, remote.Delete(d.tag(t, "team/app:old").Digest(deleted)))
	return d.storage, deleted
}

func doctor(t *testing.T, n *keychaintest.Network, api apiServer) {
	storage, deleted := fill(t, n)
	certFile, keyFile := serverCertificate(t, n)
	c := &clinic{api: api, program: build(t, "doctor"), caFile: certFile, registry: freeAddress(t)}
	serve(t, "docker-registry", "serve", n.WriteFile("tls.yml", fmt.Appendf(nil,
		"version: 0.1\nstorage: {filesystem: {rootdirectory: %s}}\nhttp: {addr: %q, tls: {certificate: %s, key: %s}}\n%s\n", storage, c.registry, certFile, keyFile, htpasswdAuth(t, n))))
	awaitHTTP(t, "http://"+c.registry)
	t.Setenv("KUBECONFIG", n.WriteFile("kubeconfig", fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: admin,
  clusters: [{name: c, cluster: {server: %q, certificate-authority: %q}}], users: [{name: admin, user: {token: admin}}, {name: nobody, user: {token: controller}}],
  contexts: [{name: admin, context: {cluster: c, user: admin}}, {name: shop, context: {cluster: c, user: admin, namespace: shop}}, {name: nobody, context: {cluster: c, user: nobody}}]}`, api.url, api.caFile)))

	api.addAccount(t, "shop", corev1.ServiceAccount{})
	made[*corev1.Node](t)(api.admin.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "arm-1"}, Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: "arm64", ContainerRuntimeVersion: "containerd://2.2.0"}},
	}, metav1.CreateOptions{}))
	c.secret(t, "regcred", c.registry, loginOf("reader"))
	c.secret(t, "stale", c.registry, "reader:wrong")
	c.secret(t, "elsewhere", "other.example", loginOf("reader"))
	saveInFile(t, n, c.registry, passwords["reader"]) // the laptop's own login, which must not count for a pod
	defer n.WriteFile(".docker/config.json", nil)

	const app = "team/app:v1.2.3"
	healthy, bare, image := c.pod(t, app, "stale", "regcred"), c.pod(t, app), "-ca-file "+certFile+" "+c.registry+"/"+app
	labels := map[string]string{"app": "web"}
	made[*appsv1.Deployment](t)(api.admin.AppsV1().Deployments("shop").Create(t.Context(), &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			ImagePullSecrets: []corev1.LocalObjectReference{{Name: "regcred"}}, Containers: []corev1.Container{{Name: "app", Image: c.registry + "/" + app}},
		}},
	}}, metav1.CreateOptions{}))
	for name, tt := range map[string]struct {
		code  int
		args  string
		texts []string
	}{
		"a healthy pod":             {0, healthy, []string{"secret shop/stale: refused", "ok    login     secret shop/regcred", "linux/arm64", "A pull would work", "node's own identity", "node's network"}},
		"a missing secret":          {1, c.pod(t, app, "gone"), []string{"secret shop/gone does not exist", "kubectl -n shop create secret docker-registry gone --docker-server=" + c.registry}},
		"no secret":                 {1, bare, []string{"no pull secret has one for " + c.registry, `patch serviceaccount app -p '{"imagePullSecrets":[{"name":"pull-secret"}]}'`}},
		"a wrong password":          {1, c.pod(t, app, "stale"), []string{"refused the login in secret shop/stale", "docker-registry stale"}},
		"a secret for another host": {1, c.pod(t, app, "elsewhere"), []string{`secret shop/elsewhere is for ["other.example"]`}},
		"a missing tag":             {1, c.pod(t, "team/app:1.2.3", "regcred"), []string{`has no tag "1.2.3"`, "use one that exists: v1.2.3"}},
		"a missing platform":        {1, c.pod(t, "team/app:intel", "regcred"), []string{"FAIL  platform", "not built for linux/arm64, only for linux/amd64, linux/s390x"}},
		"a deleted digest":          {1, c.pod(t, "team/app@"+deleted, "regcred"), []string{"has no manifest with this digest", "may have been deleted"}},
		"unreadable layers":         {1, c.pod(t, "team/app:hollow", "regcred"), []string{"ok    config", "FAIL  layer", "BLOB_UNKNOWN", "push the image again"}},
		"an untrusted CA":           {2, strings.TrimPrefix(healthy, "-ca-file "+certFile) + " -runtime cri-o", []string{"TLSFailure", "on the node as /etc/containers/certs.d/" + c.registry}},
		"a missing repository":      {1, c.pod(t, "team/ap:v1", "regcred"), []string{`has no repository "team/ap"`}},
		"a deployment":              {0, "-ca-file " + certFile + " -n shop deploy/web", []string{"secret shop/regcred", "linux/arm64"}},
		"all deployments":           {0, "-ca-file " + certFile + " deployments -A", []string{"shop/deployment/web"}},
		"a missing deployment":      {2, "-n shop deploy/gone", []string{`deployments.apps "gone" not found`}},
		"a namespace":               {1, "-ca-file " + certFile + " -n shop", []string{"FAIL  " + c.registry + "/team/app:intel", "ok    " + c.registry + "/" + app}},

		"a pod with this machine's logins": {0, bare + " -local-logins", []string{"config.json", "stood in for"}},
		"this machine alone":               {0, image + " -context shop", []string{"config.json", "-context has no effect"}},
		"a pod that is imagined":           {0, "-n shop -service-account app -secret regcred -platform linux/amd64 " + image, []string{"secret shop/regcred", "linux/amd64"}},
		"the context's namespace":          {0, strings.Replace(healthy, "-n shop", "--context shop -secret x", 1), []string{"A pull would work", "-secret has no effect"}},
		"a user who may not read secrets":  {2, "-context nobody -n shop -secret regcred " + image, []string{"secret shop/regcred is forbidden", "kubectl -n shop --context nobody auth can-i"}},
		"a pod that does not exist":        {2, "pod/web-1", []string{"reading pod default/web-1", "not found"}},
	} {
		t.Run(name, func(t *testing.T) { c.runs(t, tt.code, tt.args, tt.texts...) })
	}

	t.Run("JSON", func(t *testing.T) {
		var line struct {
			OK       bool
			NearTags []string
			Error    struct{ Reason string }
		}
		rig.NoError(t, json.Unmarshal([]byte(c.runs(t, 1, c.pod(t, "team/app:V1.2.3", "regcred")+" -json")), &line))
		rig.Equal(t, "the line", fmt.Sprint(line), "{false [v1.2.3] {NotFound}}")
	})
	t.Setenv("PATH", filepath.Join(tools, "kubectl/bin")+":"+filepath.Dir(c.program)+":"+os.Getenv("PATH"))
	t.Run("as kubectl's plugin", func(t *testing.T) {
		rig.NoError(t, os.Link(c.program, filepath.Join(filepath.Dir(c.program), "kubectl-doctor")))
		rig.Contains(t, mustRun(t, "", "kubectl", strings.Fields("doctor "+healthy)...), "A pull would work")
	})
	t.Run("as the Job of its page", func(t *testing.T) { c.runsAsJob(t, app) })
	applyFix := func(t *testing.T, args string) {
		mustRun(t, "reader\n"+passwords["reader"]+"\n", "sh", "-c", regexp.MustCompile(`read -r user.*`).FindString(c.runs(t, 1, args)))
	}
	t.Run("its fix for a misspelt key works", func(t *testing.T) {
		c.secret(t, "misspelt", "oci://"+c.registry, loginOf("reader"))
		pod := c.pod(t, app, "misspelt")
		applyFix(t, pod)
		c.runs(t, 0, pod, "secret shop/misspelt")
	})
	t.Run("its fix works, for a pod that is created afterwards", func(t *testing.T) {
		applyFix(t, bare)
		c.runs(t, 1, bare, "ServiceAccount app has a pull secret that works, but the pod does not list it", "kubectl -n shop delete pod web-2")
		c.runs(t, 1, c.pod(t, app, "stale"), `add ["pull-secret"] to imagePullSecrets`)
		c.runs(t, 0, "-n shop -service-account app "+image, "secret shop/pull-secret")
		rig.Until(t, "the API server gives a new pod the secret", func() bool {
			_, _, err := run(t, "", c.program, strings.Fields(c.pod(t, app))...)
			return err == nil
		})
	})
}
