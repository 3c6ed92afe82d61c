package node

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Doctor is asked twice about each pod: from its manifest, when the kubelet has not seen it, and then as it is.
func TestKubelet(t *testing.T) {
	client := startAPIServer(t)
	var before, after tally
	for i, kind := range nodeKinds {
		if all := newCases(i); all != nil {
			t.Run(kind.version+", "+kind.name, func(t *testing.T) {
				n := &testNode{nodeKind: kind, client: client, name: fmt.Sprint("node", i), pods: map[*testCase]*corev1.Pod{}}
				n.start(t, all, i%2 == 0)
				forEach(all, func(c *testCase) { n.judge(t, c, &before, &after) })
			})
		}
	}
	before.report(t, "from the manifest")
	after.report(t, "from the pod")
}

// A testNode is a real kubelet with its cases. Each has a namespace of its own.
type testNode struct {
	nodeKind
	client *kubernetes.Clientset
	name   string
	flags  []string // for doctor
	pods   map[*testCase]*corev1.Pod

	ownLogins, pluginLogins, pluginPatterns []string
}

// start starts the node. Unless doctor runs on it, it is given the node's files by name.
func (n *testNode) start(t *testing.T, all []*testCase, onNode bool) {
	for _, dir := range []string{"/etc/containerd", "/var/lib/kubelet"} {
		must(t, os.MkdirAll(dir, 0o700))
		must(t, syscall.Mount("none", dir, "tmpfs", 0, "")) // over that of the node before
	}
	state := "/run/" + n.name
	config := n.writeFiles(t, state, all)
	theInternet().publish(t, all)
	images := startContainerd(t, n.nodeKind, state, config)
	preloaded := 0
	for _, c := range all {
		n.pods[c] = n.newPod(t, c)
		if n.pods[c].Spec.Containers[0].ImagePullPolicy != corev1.PullAlways && c.pick("on the node", 60, "if it can be pulled") != "" {
			_, err := images.PullImage(t.Context(), &cri.PullImageRequest{Image: &cri.ImageSpec{Image: c.reference}, Auth: &cri.AuthConfig{Username: "alice", Password: goodPassword}})
			if err == nil {
				preloaded++
			}
		}
	}

	own := write(t, "/var/lib/kubelet/config.json", `{"auths":{`+strings.Join(n.ownLogins, ",")+`}}`)
	write(t, state+"/plugins/logins", "#!/bin/sh\ncat >/dev/null\necho '"+
		`{"apiVersion":"credentialprovider.kubelet.k8s.io/v1","kind":"CredentialProviderResponse","cacheKeyType":"Image","auth":{`+strings.Join(n.pluginLogins, ",")+"}}'\n")
	patterns, _ := json.Marshal(append(n.pluginPatterns, "unused.test"))
	plugins := []string{"--image-credential-provider-bin-dir=" + state + "/plugins", "--image-credential-provider-config=" + write(t, state+"/plugins.yaml", fmt.Sprintf(
		`# YAML
{apiVersion: kubelet.config.k8s.io/v1, kind: CredentialProviderConfig,
  providers: [{name: logins, apiVersion: credentialprovider.kubelet.k8s.io/v1, defaultCacheDuration: 0s, matchImages: %s}]}`, patterns))}
	n.flags = append([]string{"-containerd-config", config, "-node-docker-config", own}, plugins...)
	if onNode {
		n.flags = append([]string{"-system-hosts"}, plugins...)
	}
	startKubelet(t, n.client, n.nodeKind, n.name, state, preloaded, plugins...)
}

// newPod creates a case's namespace with its secrets, and returns its pod.
func (n *testNode) newPod(t *testing.T, c *testCase) *corev1.Pod {
	core, create := n.client.CoreV1(), metav1.CreateOptions{}
	_, err := core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.name()}}, create)
	must(t, err)
	newSecret := func(name string) corev1.LocalObjectReference {
		login := c.newLogin(name)
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Type: corev1.SecretTypeDockerConfigJson, StringData: map[string]string{corev1.DockerConfigJsonKey: `{"auths":{` + login + `}}`}}
		switch c.pick(name, 15, "missing", "opaque", "dockercfg", "no auths") {
		case "missing":
			secret.Name = "another-" + name
		case "opaque":
			secret.Type = corev1.SecretTypeOpaque
		case "dockercfg":
			secret.Type, secret.StringData = corev1.SecretTypeDockercfg, map[string]string{corev1.DockerConfigKey: "{" + login + "}"}
		case "no auths":
			secret.StringData[corev1.DockerConfigJsonKey] = "{" + login + "}"
		}
		_, err := core.Secrets(c.name()).Create(t.Context(), secret, create)
		must(t, err)
		return corev1.LocalObjectReference{Name: name}
	}
	no := false
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}, AutomountServiceAccountToken: &no}
	if c.pick("ServiceAccount", 30, "has a secret") != "" {
		account.ImagePullSecrets = append(account.ImagePullSecrets, newSecret("account"))
	}
	_, err = core.ServiceAccounts(c.name()).Create(t.Context(), account, create)
	must(t, err)

	policy := corev1.PullPolicy(cmp.Or(c.pick("policy", 20, "IfNotPresent", "IfNotPresent", "Never"), "Always"))
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Namespace: c.name(), Name: "web"},
		Spec: corev1.PodSpec{NodeName: n.name, HostNetwork: true, Containers: []corev1.Container{{Name: "app", Image: c.reference, ImagePullPolicy: policy}}},
	}
	if c.pick("use", 8, "volume") != "" {
		pod.Spec.Containers[0].Image, pod.Spec.Containers[0].ImagePullPolicy = wholeHost+"/base:v1", corev1.PullAlways
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: c.reference, PullPolicy: policy}}}}
		c.content.cannotRun = false // nor need it
	}
	for i := range len(c.pick("secrets", 70, "+", "+", "++")) {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, newSecret(fmt.Sprint("secret", i)))
	}
	if strings.HasPrefix(c.origin.host, "r") { // no other case has its host
		n.addOwnLogin(c)
	}
	return pod
}

func (n *testNode) addOwnLogin(c *testCase) {
	key, login := c.registry(), `{"username":"alice","password":"`+goodPassword+`"}`
	switch c.pick("the node's login", 20, "config.json", "stale in config.json", "plugin", "plugin with another key", "plugin with another pattern") {
	case "config.json":
		n.ownLogins = append(n.ownLogins, fmt.Sprintf("%q:%s", key, login))
	case "stale in config.json":
		n.ownLogins = append(n.ownLogins, fmt.Sprintf(`%q:{"username":"alice","password":"old"}`, key))
	case "plugin":
		n.pluginLogins, n.pluginPatterns = append(n.pluginLogins, fmt.Sprintf("%q:%s", key, login)), append(n.pluginPatterns, key)
	case "plugin with another key":
		n.pluginLogins, n.pluginPatterns = append(n.pluginLogins, fmt.Sprintf("%q:%s", c.otherSpelling(), login)), append(n.pluginPatterns, key)
	case "plugin with another pattern":
		n.pluginLogins, n.pluginPatterns = append(n.pluginLogins, fmt.Sprintf("%q:%s", key, login)), append(n.pluginPatterns, c.otherSpelling())
	}
}

func (n *testNode) judge(t *testing.T, c *testCase, before, after *tally) {
	pod := n.pods[c]
	manifest, _ := json.Marshal(pod)
	planned := askDoctor(t, manifest, append([]string{"-f", "-"}, n.flags...)...)
	if _, err := n.client.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{}); err != nil {
		t.Errorf("%s: %v", c, err)
		return
	}
	works, message := awaitPull(t, n.client, pod)
	before.add(t, c, planned, works && (!c.content.cannotRun || planned.OnNode), message) // doctor does not look into an image that needs no pull
	existing := askDoctor(t, nil, append([]string{"-n", pod.Namespace, "pod/web"}, n.flags...)...)
	if !works || !c.content.cannotRun { // otherwise the pod seems to run here, as it would not on a real node
		after.add(t, c, existing, works, message)
	}
}
