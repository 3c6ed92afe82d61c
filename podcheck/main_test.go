package podcheck_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/podcheck"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	private, public, missing = "reg.example/team/app:v1", "reg.example/open/app:v1", "reg.example/open/app:gone"
	password                 = keychaintest.SecretMark + "-password"
	good, stale              = "alice:" + password, "alice:" + password + "-old"
)

// A world has a registry with a private and a public image, and a cluster with one node. Its pod is on that node, and always pulls.
type world struct {
	*keychaintest.Network
	t        *testing.T
	registry *keychaintest.Registry
	client   *fake.Clientset
	opts     podcheck.Options
	node     *corev1.Node
	pod      *corev1.Pod
	planned  bool
}

func newWorld(t *testing.T) *world {
	w := &world{Network: rig.Network(t), t: t, client: fake.NewClientset(), node: newNode("n1", "amd64")}
	w.registry = w.newRegistry("reg.example")
	w.opts.Client, w.opts.Resolver.Transport = w.client, w.Transport()
	w.pod = &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1"},
		Spec:       corev1.PodSpec{NodeName: "n1", Containers: []corev1.Container{{Name: "app", Image: private, ImagePullPolicy: corev1.PullAlways}}},
	}
	return w
}

func (w *world) newRegistry(host string) *keychaintest.Registry {
	r := w.Registry(host, keychaintest.RegistryOptions{})
	r.AddUser("alice", password, keychaintest.CanPull)
	r.Allow(keychaintest.Everyone, "open/app", keychaintest.CanPull)
	r.Push("team/app:v1")
	r.Push("open/app:v1")
	return r
}

func newNode(name, architecture string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelArchStable: architecture}},
		Status:     corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{Architecture: architecture, ContainerRuntimeVersion: "containerd://2.2.0", KubeletVersion: "v1.34.1"}},
	}
}

func (w *world) add(object runtime.Object) { rig.NoError(w.t, w.client.Tracker().Add(object)) }

func (w *world) addSecret(name, config string) corev1.LocalObjectReference {
	w.add(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Type: corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(config)},
	})
	return corev1.LocalObjectReference{Name: name}
}

// secrets gives the pod a secret s1, s2 and so on for each config.
func (w *world) secrets(configs ...string) {
	for i, config := range configs {
		w.pod.Spec.ImagePullSecrets = append(w.pod.Spec.ImagePullSecrets, w.addSecret(fmt.Sprint("s", i+1), config))
	}
}

func (w *world) accountHas(config string) {
	w.add(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "default"}, ImagePullSecrets: []corev1.LocalObjectReference{w.addSecret("shared", config)}})
}

func (w *world) image(image string, policy corev1.PullPolicy) {
	w.pod.Spec.Containers[0].Image, w.pod.Spec.Containers[0].ImagePullPolicy = image, policy
}

func (w *world) runtime(version string) { w.node.Status.NodeInfo.ContainerRuntimeVersion = version }

func (w *world) forbid(resource string) {
	w.client.PrependReactor("*", resource, func(action clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", nil)
	})
}

// files gives the node files, as pairs of a name and a text. DIR in a text stands for their directory.
func (w *world) files(pairs ...string) {
	var opts hosts.Options
	dir := filepath.Dir(w.WriteFile("top", nil))
	for i := 0; i < len(pairs); i += 2 {
		switch path := w.WriteFile(pairs[i], []byte(strings.ReplaceAll(pairs[i+1], "DIR", dir))); {
		case pairs[i] == "config.toml":
			opts.ContainerdConfig = path
		case pairs[i] == "registries.conf":
			opts.RegistriesConf = path
		case pairs[i] == "registries.yaml":
			opts.RegistriesYAML = path
		case strings.HasPrefix(pairs[i], "certs.d/"):
			opts.Containerd = []string{filepath.Join(dir, "certs.d")}
			w.WriteFile("certs.d/whole.example/hosts.toml", nil) // Load wants one directory that works
		}
	}
	var err error
	w.opts.Resolver.Hosts, err = hosts.Load(opts)
	rig.NoError(w.t, err)
}

func (w *world) check(req podcheck.Request) []podcheck.Verdict {
	checker := podcheck.New(w.opts)
	defer checker.Close()
	return checker.Check(w.t.Context(), req)
}

// A scenario changes the world, and wants an outcome for its pod's last image, whose verdict has the text.
type scenario struct {
	name   string
	change func(*world)
	want   podcheck.Outcome
	text   string
}

func run(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			w := newWorld(t)
			s.change(w)
			w.add(w.node)
			req := podcheck.Request{Pods: []*corev1.Pod{w.pod}}
			if w.planned {
				req = podcheck.Request{Planned: req.Pods}
			}
			verdicts := w.check(req)
			v := verdicts[len(verdicts)-1]
			text := strings.Join(append(v.Notes, v.Source, v.Image.Host, v.Cause, v.Fix, v.Unknown, v.Kubelet), "\n")
			if v.Outcome != s.want || !strings.Contains(text, s.text) {
				t.Errorf("the outcome is %s, with:\n%s\nwant %s, with %q", v.Outcome, text, s.want, s.text)
			}
			asJSON, _ := json.Marshal(v)
			for _, unwanted := range []string{keychaintest.SecretMark, "Options", "pass -", `\u001b`} {
				rig.Equal(t, "the verdict has "+unwanted, strings.Contains(string(asJSON), unwanted), false)
			}
		})
	}
}
