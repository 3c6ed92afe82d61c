package podcheck_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/podcheck"
	"github.com/ctxchain/ctxchain/providers/kubeletplugin"
)

const works, fails, unknown = podcheck.Works, podcheck.Fails, podcheck.Unknown

func (w *world) plugin(pattern, key, script string) {
	program := rig.Script(w.t, w.Network, "p", script+fmt.Sprintf(
		`echo '{"kind": "CredentialProviderResponse", "apiVersion": "credentialprovider.kubelet.k8s.io/v1", "cacheKeyType": "Image", "auth": {%q: {"username": "alice", "password": %q}}}'`, key, password))
	config := w.WriteFile("plugins.yaml", fmt.Appendf(nil, `{"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig",
		"providers": [{"name": "p", "apiVersion": "credentialprovider.kubelet.k8s.io/v1", "matchImages": [%q], "defaultCacheDuration": "1h"}]}`, pattern))
	var err error
	w.opts.NodeLogins, err = kubeletplugin.Load(kubeletplugin.Options{Config: config, BinDir: filepath.Dir(program), Exact: true})
	rig.NoError(w.t, err)
}

func TestLogins(t *testing.T) {
	const ecr = "111122223333.dkr.ecr.us-west-2.amazonaws.com"
	run(t, []scenario{
		{"a stale one, and then a good one", func(w *world) { w.secrets(rig.Auths("reg.example", stale), rig.Auths("https://reg.example/v1/", good)) }, works, "secret shop/s2"},
		{"none", func(*world) {}, fails, `patch serviceaccount default -p '{"imagePullSecrets":[{"name":"pull-secret"}]}'`},
		{"a wrong password", func(w *world) { w.secrets(rig.Auths("reg.example", stale)) }, fails, "refused the login in secret shop/s1"},
		{"a password from echo", func(w *world) { w.secrets(rig.Auths("reg.example", good+"\n")) }, fails, "white space"},
		{"a stale one for a public image", func(w *world) {
			w.image(public, "Always")
			w.secrets(rig.Auths("reg.example", stale))
		}, fails, "never tries without one"},
		{"a key with a port", func(w *world) { w.secrets(rig.Auths("reg.example:443", good)) }, fails, "its key is spelt reg.example:443, and the kubelet wants reg.example"},
		{"a key in upper case", func(w *world) { w.secrets(rig.Auths("REG.example", good)) }, fails, "its key is spelt REG.example"},
		{"a broken entry for another registry", func(w *world) {
			w.secrets(rig.Auths("reg.example", good), `{"auths": {"other.example": {"auth": "!!"}}}`)
		}, fails, "secret shop/s2 is broken"},
		{"only a token", func(w *world) { w.secrets(`{"auths": {"reg.example": {"identitytoken": "t"}}}`) }, fails, "the kubelet uses no token"},
		{"a secret that may not be read, beside a good one", func(w *world) {
			w.secrets(rig.Auths("reg.example", good))
			w.forbid("secrets")
		}, unknown, "secret shop/s1 is forbidden"},
		{"the ServiceAccount's, for a new pod", func(w *world) {
			w.planned = true
			w.accountHas(rig.Auths("reg.example", good))
		}, works, "secret shop/shared"},
		{"the ServiceAccount's, for a pod that lists another", func(w *world) {
			w.planned = true
			w.accountHas(rig.Auths("reg.example", good))
			w.secrets(rig.Auths("other.example", good))
		}, fails, "a pod that lists any gets none"},
		{"the ServiceAccount's, for a pod from before", func(w *world) { w.accountHas(rig.Auths("reg.example", good)) }, fails, "kubectl -n shop delete pod web"},
		{"a static pod", func(w *world) { w.pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} }, fails, "/var/lib/kubelet/config.json"},
		{"the node's own", func(w *world) { w.opts.NodeDockerConfig = []byte(rig.Auths("reg.example", good)) }, works, "the node's config.json"},
		{"a plugin's", func(w *world) { w.plugin("*.example", "reg.example", "") }, works, "plugin p"},
		{"a plugin's, under another spelling", func(w *world) { w.plugin("*.example", "reg.example:443", "") }, fails, "wants a login"},
		{"a plugin's, for a name in upper case", func(w *world) {
			w.image("REG.example/team/app:v1", "Always")
			w.plugin("REG.example", "REG.example", "")
		}, works, "plugin p"},
		{"a plugin that matches another spelling", func(w *world) { w.plugin("reg.example:443", "reg.example", "") }, fails, "wants a login"},
		{"a plugin that fails here", func(w *world) { w.plugin("*.example", "reg.example", "exit 1;") }, unknown, "not to be had here"},
		{"more than are tried, in the ServiceAccount's secret", func(w *world) {
			var pairs []string
			for i := range 101 {
				pairs = append(pairs, fmt.Sprint("https://u", i, "@reg.example"), good)
			}
			w.accountHas(rig.Auths(pairs...))
		}, fails, "no pull secret has one"},
		{"more keys than are read", func(w *world) {
			var pairs []string
			for i := range 20_001 {
				pairs = append(pairs, fmt.Sprint("r", i), "u:p")
			}
			w.secrets(rig.Auths(pairs...))
		}, unknown, "20,000 keys"},
		{"a namespace that is no name", func(w *world) { w.pod.Namespace = "\x1b[2J" }, unknown, "not a Kubernetes name"},
		{"a cloud's registry", func(w *world) {
			w.newRegistry(ecr)
			w.image(ecr+"/team/app:v1", "Always")
		}, unknown, "its own cloud identity"},
	})
}

// mirrored gives a mirror the only copy of an image that needs a login.
func (w *world) mirrored() {
	w.newRegistry("mirror.example").Push("team/only:v1")
	w.image("reg.example/team/only:v1", "Always")
}

func TestHosts(t *testing.T) {
	const (
		hostsTOML  = `[host."https://mirror.example"]`
		referrers  = hostsTOML + "\ncapabilities = ['pull', 'resolve', 'referrers']"
		serverOnly = "server = 'https://mirror.example'\n"
		conf       = "[[registry]]\nlocation = 'reg.example'\n[[registry.mirror]]\nlocation = 'mirror.example'\n"
		inline     = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry]\nmirrors.'reg.example'.endpoint = ['mirror.example']\n" +
			"configs.'mirror.example'.auth = {username = 'alice', password = '" + password + "'}"
		version3 = "version = 3\n[plugins.'io.containerd.cri.v1.images'.registry]\n"
	)
	with := func(runtime, key string, files ...string) func(*world) {
		return func(w *world) {
			w.mirrored()
			w.runtime(runtime)
			w.secrets(rig.Auths(key, good))
			w.files(files...)
		}
	}
	const containerd, old, crio = "containerd://2.2.0", "containerd://1.7.28", "cri-o://1.33.1"
	list := []string{"config.toml", version3 + "config_path = '/missing:DIR/dirs'", "dirs/reg.example/hosts.toml", hostsTOML}
	run(t, []scenario{
		{"containerd gives a mirror the image's login", with(containerd, "reg.example", "certs.d/reg.example/hosts.toml", hostsTOML), works, "mirror.example"},
		{"CRI-O does not", with(crio, "reg.example", "registries.conf", conf), unknown, "global_auth_file"},
		{"a key for the mirror", with(containerd, "mirror.example", "certs.d/reg.example/hosts.toml", hostsTOML), fails, "matches keys only to the image's own registry"},
		{"a directory with a port", with(containerd, "reg.example", "certs.d/reg.example:443/hosts.toml", hostsTOML), fails, "name it reg.example in place of reg.example:443"},
		{"a file of the other runtime", with(containerd, "reg.example", "registries.conf", conf), fails, "containerd does not read"},
		{"a file that containerd cannot decode", with(containerd, "reg.example", "certs.d/reg.example/hosts.toml", "[host"), fails, "mend that file"},
		{"a byte order mark, with containerd 1", with(old, "reg.example", "certs.d/reg.example/hosts.toml", "\ufeff"+hostsTOML), works, "mirror.example"},
		{"a byte order mark, with containerd 2", with(containerd, "reg.example", "certs.d/reg.example/hosts.toml", "\ufeff"+hostsTOML), fails, "begins with a byte order mark"},
		{"referrers, with containerd 2.1", with("containerd://2.1.9", "reg.example", "certs.d/reg.example/hosts.toml", referrers), fails, "take that capability out"},
		{"referrers, with containerd 2.2", with(containerd, "reg.example", "certs.d/reg.example/hosts.toml", referrers), works, "mirror.example"},
		{"a wrong dial_timeout, with containerd 1", with(old, "reg.example", "certs.d/reg.example/hosts.toml", hostsTOML+"\ndial_timeout = 5"), unknown, "has a dial_timeout"},
		{"a wrong dial_timeout, with containerd 2.2", with(containerd, "reg.example", "certs.d/reg.example/hosts.toml", hostsTOML+"\ndial_timeout = 5"), fails, "mend that file"},
		{"a host with no header, with containerd 1", with(old, "reg.example", "certs.d/reg.example/hosts.toml", "host.'mirror.example' = {}"), unknown, "or a host that"},
		{"no host table, with containerd 1.7.31", with("containerd://1.7.31", "reg.example", "certs.d/reg.example/hosts.toml", serverOnly), fails, "add the line [host]"},
		{"an empty host table, with containerd 1.7.31", with("containerd://1.7.31", "reg.example", "certs.d/reg.example/hosts.toml", serverOnly+"[host]\n"), works, "mirror.example"},
		{"no host table, with containerd 1.7.32", with("containerd://1.7.32-k3s1", "reg.example", "certs.d/reg.example/hosts.toml", serverOnly), works, "mirror.example"},
		{"a relative pattern in imports, with containerd 1", with(old, "other.example", "d/1.toml", inline, "config.toml", "version = 2\nimports = ['d/*.toml']"), unknown, "before 1.7.16"},
		{"a file that names a CA which is not here", with(containerd, "reg.example", "certs.d/reg.example/hosts.toml", "ca = '/no/ca.crt'"), unknown, "/no/ca.crt"},
		{"a login in config.toml", with(old, "other.example", "config.toml", inline), works, "config.toml (mirror.example)"},
		{"an endpoint that ends in a slash", with(old, "other.example", "config.toml", strings.Replace(inline, "['mirror.example']", "['https://mirror.example/']", 1)), fails, "take the slash off"},
		{"an endpoint that ends in /v2/", with(old, "other.example", "config.toml", strings.Replace(inline, "['mirror.example']", "['https://mirror.example/v2/']", 1)), works, "mirror.example"},
		{"a list in config_path", with("containerd://2.0.5", "reg.example", list...), works, "mirror.example"},
		{"a list in config_path, with the transfer service", with(containerd, "reg.example", list...), fails, "set config_path to that one directory"},
		{"a config_path that is not here", with(containerd, "reg.example", "config.toml", version3+"config_path = '/missing'"), unknown, "does not exist on this machine"},
		{"a runtime whose rules are not known", with("docker://28.2.2", "reg.example", "certs.d/reg.example/hosts.toml", hostsTOML), unknown, `"docker://28.2.2" are not known`},
		{"a secret hides the login in registries.yaml", func(w *world) {
			w.mirrored()
			w.secrets(rig.Auths("reg.example", stale))
			w.files("registries.yaml", "mirrors: {reg.example: {endpoint: [mirror.example]}}\nconfigs: {mirror.example: {auth: {username: alice, password: "+password+"}}}")
		}, fails, "hides the one in"},
		{"k3s gives a mirror nothing of the catch-all", func(w *world) {
			w.mirrored()
			w.image("nowhere.example/team/only:v1", "Always")
			w.opts.SameNetwork = true
			w.files("registries.yaml", "mirrors: {nowhere.example: {endpoint: [mirror.example]}}\nconfigs: {'*': {auth: {username: alice, password: "+password+"}}}")
		}, fails, "at mirror.example"},
		{"k3s may not ask the registry", func(w *world) {
			w.newRegistry("mirror.example")
			w.registry.Push("open/app:v2")
			w.image("reg.example/open/app:v2", "Always")
			w.runtime("containerd://2.1.4-k3s1")
			w.files("registries.yaml", "mirrors: {reg.example: {endpoint: [mirror.example]}}")
		}, unknown, "--disable-default-registry-endpoint"},
		{"a setting that would not help is no cause", func(w *world) {
			w.image(missing, "Always")
			w.files("certs.d/reg.example:443/hosts.toml", "dial_timeout = '1s'")
		}, fails, "check the name, and that the image was pushed"},
	})
}

func TestCRIOPutsAnImagesPortOnItsMirrors(t *testing.T) {
	const mirror = "[[registry.mirror]]\nlocation = 'mirror.example/copy'\n"
	at := func(port, conf string) func(*world) {
		return func(w *world) {
			w.newRegistry("reg.example:5000")
			w.image("reg.example:"+port+"/open/app:v1", "Always")
			w.runtime("cri-o://1.33.1")
			w.files("registries.conf", "[[registry]]\n"+conf)
		}
	}
	run(t, []scenario{
		{"a prefix without it", at("5000", "location = 'reg.example'\n"+mirror), unknown, "port on its mirrors"},
		{"a wildcard", at("443", "prefix = '*.example'\n"+mirror), unknown, "port on its mirrors"},
		{"no mirror", at("5000", "location = 'reg.example'\n"), works, "reg.example:5000"},
		{"a table of its own", at("5000", "location = 'reg.example:5000'\n[[registry]]\nlocation = 'reg.example'\n"+mirror), works, "reg.example:5000"},
	})
}

func TestShortNames(t *testing.T) {
	onCRIO := func(files ...string) func(*world) {
		return func(w *world) {
			w.newRegistry("index.docker.io")
			w.image("open/app:v1", "Always")
			w.runtime("cri-o://1.33.1")
			w.files(files...)
		}
	}
	const mirrored = "\n[[registry]]\nlocation = 'reg.example'\nmirror = [{location = 'mirror.example/copy'}]"
	const alias = "[aliases]\n'open/app' = 'reg.example/open/app'"
	run(t, []scenario{
		{"an alias", onCRIO("registries.conf", alias), works, "reg.example"},
		{"one registry to search", onCRIO("registries.conf", "unqualified-search-registries = ['reg.example']"), works, "reg.example"},
		{"two", onCRIO("registries.conf", "unqualified-search-registries = ['reg.example', 'docker.io']"), unknown, "short_name_mode"},
		{"an alias with port 443", onCRIO("registries.conf", "[aliases]\n'open/app' = 'reg.example:443/open/app'"+mirrored), unknown, "port on its mirrors"},
		{"a registry to search with port 443", onCRIO("registries.conf", "unqualified-search-registries = ['reg.example:443']"+mirrored), unknown, "port on its mirrors"},
		{"neither", onCRIO("registries.conf", ""), fails, "write the full name"},
		{"no file", onCRIO(), unknown, "registries.conf says"},
		{"containerd ignores the file", func(w *world) {
			onCRIO("registries.conf", alias)(w)
			w.runtime("containerd://2.2.0")
		}, works, "index.docker.io"},
	})
}

func TestWhatOnlyTheNodeKnows(t *testing.T) {
	plain := func(w *world) {
		w.Registry("plain.example:5000", keychaintest.RegistryOptions{PlainHTTP: true})
		w.image("plain.example:5000/app:v1", "Always")
	}
	atLoopback := func(image string) func(*world) {
		return func(w *world) {
			w.newRegistry("localhost:5000")
			w.image(image, "Always")
			w.files("certs.d/reg.example/hosts.toml", "[host.'https://localhost:5000']")
		}
	}
	run(t, []scenario{
		{"plain HTTP", plain, unknown, `write server = "http://plain.example:5000" into /etc/containerd/certs.d/plain.example:5000/hosts.toml`},
		{"plain HTTP, with the node's files", func(w *world) {
			plain(w)
			w.runtime("cri-o://1.33.1")
			w.files("registries.conf", "")
		}, fails, "insecure = true"},
		{"a host that cannot be reached", func(w *world) { w.image("nowhere.example/app", "Always") }, unknown, "the node's network may differ"},
		{"a name that does not resolve, on the node", func(w *world) {
			w.image("nowhere.example/app", "Always")
			w.SetDNS("nowhere.example", keychaintest.NoSuchHost)
			w.opts.SameNetwork = true
		}, fails, "the node's own DNS"},
		{"a web server that may go by address", func(w *world) {
			w.Serve(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
				rw.WriteHeader(http.StatusForbidden)
				fmt.Fprint(rw, "<html><title>403 Forbidden</title></html>")
			}), "far.example")
			w.image("far.example/app", "Always")
		}, unknown, "may let the node's address in"},
		{"the node's loopback", func(w *world) { w.image("localhost:5000/app", "Always") }, unknown, "the node's own loopback"},
		{"a mirror at this machine's loopback", atLoopback(public), unknown, "localhost:5000 was asked on this machine"},
		{"one that lacks the image", atLoopback(missing), unknown, "localhost:5000 was asked on this machine"},
		{"one that is passed over", func(w *world) {
			w.image(public, "Always")
			w.files("certs.d/reg.example/hosts.toml", "[host.'https://localhost:5000']")
		}, works, "reg.example"},
		{"one that is the node's", func(w *world) {
			atLoopback(public)(w)
			w.opts.SameNetwork = true
		}, works, "localhost:5000"},
		{"one of our guards", func(w *world) {
			w.Serve(http.RedirectHandler("http://10.0.0.1/", http.StatusFound), "far.example")
			w.image("far.example/app", "Always")
		}, unknown, "own guards"},
		{"a tag that the kubelet refuses", func(w *world) { w.image("reg.example/open/app:-v1", "Always") }, fails, "InvalidImageName"},
		{"a path that it refuses", func(w *world) { w.image("bob:"+password+"@reg.example/team-/app", "Always") }, fails, "InvalidImageName"},
	})
}

func TestARegistryOnTheNode(t *testing.T) {
	const version2 = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry]\n"
	at := func(host string, plain bool, config string) func(*world) {
		return func(w *world) {
			registry := w.Registry(host, keychaintest.RegistryOptions{PlainHTTP: plain})
			registry.Allow(keychaintest.Everyone, "app", keychaintest.CanPull)
			registry.Push("app:v1")
			w.image(host+"/app:v1", "Always")
			w.runtime("containerd://1.7.28")
			w.files("config.toml", version2+config)
			w.opts.SameNetwork, w.opts.Loopback = true, true
		}
	}
	run(t, []scenario{
		{"plain HTTP", at("localhost:5000", true, ""), works, "localhost:5000"},
		{"plain HTTP, with config_path", at("localhost:5000", true, "config_path = 'DIR'"), works, "localhost:5000"},
		{"TLS, with config_path", at("localhost:5000", false, "config_path = 'DIR'"), works, "localhost:5000"},
		{"TLS, without config_path", at("localhost:5000", false, ""), fails, "set config_path"},
		{"a name below localhost", at("k3d.localhost:5000", true, "config_path = 'DIR'"), fails, `server = "http://k3d.localhost:5000"`},
	})
}

func TestPullPolicy(t *testing.T) {
	listing := func(policy corev1.PullPolicy, others int, names ...string) func(*world) {
		return func(w *world) {
			w.image(missing, policy)
			w.node.Status.Images = append(make([]corev1.ContainerImage, others), corev1.ContainerImage{Names: names})
		}
	}
	run(t, []scenario{
		{"Always", listing("Always", 0, missing), fails, `has no tag "gone"`},
		{"IfNotPresent, and it is", listing("IfNotPresent", 0, missing), works, ""},
		{"the default for a tag", listing("", 0, missing), works, ""},
		{"IfNotPresent, and it is not", listing("IfNotPresent", 48, public), fails, `has no tag "gone"`},
		{"IfNotPresent, and the list is full", listing("IfNotPresent", 49, public), unknown, "lists only its larger images"},
		{"Never, and it is there", listing("Never", 0, missing), works, ""},
		{"Never, and it is not", listing("Never", 0), fails, "load the image onto the node"},
		{"a kubelet that verifies access", func(w *world) {
			listing("IfNotPresent", 0, missing)(w)
			w.node.Status.NodeInfo.KubeletVersion = "v1.35.0-eks-1"
		}, unknown, "1.35 or later"},
		{"a node that may not be read", func(w *world) {
			w.image(missing, "IfNotPresent")
			w.forbid("nodes")
		}, unknown, "node cannot be read"},
	})
}

func TestTheKubeletsOwnOutcome(t *testing.T) {
	waits := func(image, reason, message string) func(*world) {
		return func(w *world) {
			w.image(image, "Always")
			w.pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}}}
		}
	}
	runs := func(policy corev1.PullPolicy, image string) func(*world) {
		return func(w *world) {
			w.image(missing, policy)
			w.pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", Image: image, ImageID: "sha256:1"}}
		}
	}
	run(t, []scenario{
		{"it fails, and we do not", waits(public, "ErrImagePull", "no space left\x1b[2J"), unknown, "ErrImagePull: no space left [2J"},
		{"both fail", waits(missing, "ErrImagePull", "not found"), fails, "ErrImagePull: not found"},
		{"it settles what we cannot tell", waits("nowhere.example/app", "ErrImagePull", "401"), fails, "the node's cause may be another"},
		{"it has pulled the image before a change to a digest", func(w *world) {
			runs("IfNotPresent", public)(w)
			w.image(public+"@sha256:"+strings.Repeat("a", 64), "IfNotPresent")
		}, fails, "no manifest with this digest"},
		{"only an event has the cause", func(w *world) {
			waits(public, "ImagePullBackOff", "Back-off pulling image")(w)
			w.add(&corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "e"}, InvolvedObject: corev1.ObjectReference{UID: "1"}, Message: `Failed to pull image "` + public + `": disk full`})
		}, unknown, "ImagePullBackOff: Failed to pull image: disk full"},
		{"it names a volume's image in full", func(w *world) {
			waits(public, "ErrImagePull", `failed to pull "docker.io/library/data:latest": not found`)(w)
			w.pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: "index.docker.io/data"}}}}
			w.newRegistry("index.docker.io")
		}, fails, "ErrImagePull: failed to pull: not found"},
		{"it waits for something else", waits(public, "CrashLoopBackOff", ""), works, ""},
		{"it has pulled, and we cannot", runs("Always", missing), unknown, "the kubelet disagrees"},
		{"it has pulled from a host that we cannot reach", func(w *world) {
			runs("Always", "nowhere.example/app")(w)
			w.image("nowhere.example/app", "Always")
		}, unknown, "pulled this image for the pod; nowhere.example cannot be reached from here"},
		{"it has pulled, and need not again", runs("IfNotPresent", missing), works, ""},
		{"it has pulled the image before a change", runs("IfNotPresent", public), fails, `has no tag "gone"`},
	})
}

func TestPlatforms(t *testing.T) {
	unplaced := func(change func(*world, *corev1.Node)) func(*world) {
		return func(w *world) {
			w.image(public, "Always")
			w.pod.Spec.NodeName = ""
			arm := newNode("n2", "arm64")
			change(w, arm)
			w.add(arm)
		}
	}
	needs := func(w *world, architecture string) {
		w.pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelArchStable, Operator: "In", Values: []string{architecture}}}}},
		}}}
	}
	taint := []corev1.Taint{{Key: "arm", Effect: corev1.TaintEffectNoSchedule}}
	run(t, []scenario{
		{"some of the nodes", unplaced(func(*world, *corev1.Node) {}), unknown, "nodeSelector kubernetes.io/arch: amd64"},
		{"a selector", unplaced(func(w *world, _ *corev1.Node) {
			w.pod.Spec.NodeSelector = map[string]string{corev1.LabelArchStable: "amd64"}
		}), works, ""},
		{"an affinity", unplaced(func(w *world, _ *corev1.Node) { needs(w, "arm64") }), fails, "not built for linux/arm64"},
		{"a taint", unplaced(func(_ *world, arm *corev1.Node) { arm.Spec.Taints = taint }), works, ""},
		{"a taint that is tolerated", unplaced(func(w *world, arm *corev1.Node) {
			arm.Spec.Taints, w.pod.Spec.Tolerations = taint, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}), unknown, "fails for linux/arm64"},
		{"nodes that may not be listed", unplaced(func(w *world, _ *corev1.Node) { w.forbid("nodes") }), unknown, "cannot be listed"},
		{"the same, with an affinity", unplaced(func(w *world, _ *corev1.Node) {
			w.forbid("nodes")
			needs(w, "amd64")
		}), works, ""},
		{"a 32-bit image on CRI-O", func(w *world) {
			w.registry.PushIndex("open/app:v1", "linux/386")
			w.image(public, "Always")
			w.runtime("cri-o://1.33.1")
		}, fails, "only for linux/386"},
		{"a volume of another platform", func(w *world) {
			w.node = newNode("n1", "arm64")
			w.pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: public}}}}
		}, works, ""},
	})
}

func TestPodsShareAPullOnlyWithinTheirNamespace(t *testing.T) {
	w := newWorld(t)
	w.secrets(rig.Auths("reg.example", good))
	w.add(w.node)
	w.check(podcheck.Request{Pods: []*corev1.Pod{w.pod}})
	alone, steps := w.registry.Count(), 0
	pods := slices.Repeat([]*corev1.Pod{w.pod}, 200)
	w.check(podcheck.Request{Pods: pods, Progress: func(done, _ int) { steps = done }})
	rig.Equal(t, "the requests of 200 pods, and their progress", []int{w.registry.Count() - alone, steps}, []int{alone, 200})

	other := w.pod.DeepCopy()
	other.Namespace = "other"
	verdicts := w.check(podcheck.Request{Pods: []*corev1.Pod{w.pod, other}})
	rig.Equal(t, "the outcomes", []podcheck.Outcome{verdicts[0].Outcome, verdicts[1].Outcome}, []podcheck.Outcome{works, fails})
}

func TestARegistryThatHangs(t *testing.T) {
	w := newWorld(t)
	w.add(w.node)
	w.Serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), "slow.example")
	w.image("slow.example/app", "Always")
	w.opts.SameNetwork = true
	checker := podcheck.New(w.opts)
	defer checker.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	v := checker.Check(ctx, podcheck.Request{Pods: []*corev1.Pod{w.pod}})[0]
	rig.Contains(t, string(v.Outcome)+": "+v.Unknown, "unknown: the time ran out")
}
