package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/cri-client/pkg/fake"
)

// startAPIServer starts the real one, and sets KUBECONFIG.
func startAPIServer(t *testing.T) *kubernetes.Clientset {
	dir := t.TempDir()
	key := write(t, dir+"/sa.key", keyPEM(theInternet().private))
	serve(t, tools+"/k8s/bin/etcd", "--data-dir=data", "--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379")
	serve(t, tools+"/k8s/bin/kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--bind-address=127.0.0.1", "--advertise-address="+privateAddress,
		"--feature-gates=ImageVolume=true", "--endpoint-reconciler-type=none", "--cert-dir="+dir, "--service-cluster-ip-range=10.0.0.0/24", "--token-auth-file="+write(t, dir+"/tokens", "admin,admin,1,system:masters\n"),
		"--service-account-issuer=https://issuer.test", "--service-account-key-file="+key, "--service-account-signing-key-file="+key)
	kubeconfig := write(t, dir+"/kubeconfig", `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}], users: [{name: u, user: {token: admin}}]}`)
	t.Setenv("KUBECONFIG", kubeconfig)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err)
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	must(t, err)
	eventually(t, "the API server", func() error { return client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() })
	return client
}

// startContainerd returns the real one's service for images.
func startContainerd(t *testing.T, k nodeKind, state, config string) cri.ImageServiceClient {
	serve(t, k.program(), "--config", config, "--address", state+"/c.sock")
	connection, err := grpc.NewClient("unix://"+state+"/c.sock", grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	images := cri.NewImageServiceClient(connection)
	eventually(t, "containerd", func() error {
		_, err := images.ListImages(t.Context(), new(cri.ListImagesRequest))
		return err
	})
	return images
}

// A noRuntime only pretends to run containers. It reports the version of the containerd that pulls.
type noRuntime struct {
	*fake.RemoteRuntime
	version string
}

func (r noRuntime) Version(context.Context, *cri.VersionRequest) (*cri.VersionResponse, error) {
	return &cri.VersionResponse{Version: "0.1.0", RuntimeName: "containerd", RuntimeVersion: r.version, RuntimeApiVersion: "v1"}, nil
}

func (noRuntime) Status(context.Context, *cri.StatusRequest) (*cri.StatusResponse, error) {
	ready := []*cri.RuntimeCondition{{Type: cri.RuntimeReady, Status: true}, {Type: cri.NetworkReady, Status: true}}
	return &cri.StatusResponse{Status: &cri.RuntimeStatus{Conditions: ready}}, nil
}

// startKubelet starts the real one, and waits until its node lists so many images.
func startKubelet(t *testing.T, client *kubernetes.Clientset, k nodeKind, name, state string, images int, flags ...string) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", state+"/r.sock")
	must(t, err)
	server := grpc.NewServer()
	cri.RegisterRuntimeServiceServer(server, noRuntime{fake.NewFakeRemoteRuntime(), k.version})
	go server.Serve(listener) //nolint:errcheck // it ends with the test
	t.Cleanup(server.Stop)

	config := write(t, state+"/kubelet.yaml", fmt.Sprintf(`# YAML
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration,
  containerRuntimeEndpoint: "unix://%[1]s/r.sock", imageServiceEndpoint: "unix://%[1]s/c.sock", volumePluginDir: %[1]s/volumes,
  cgroupsPerQOS: false, enforceNodeAllocatable: [], localStorageCapacityIsolation: false, makeIPTablesUtilChains: false, failSwapOn: false,
  authentication: {webhook: {enabled: false}}, authorization: {mode: AlwaysAllow}, evictionHard: {memory.available: 1Ki}, imageGCHighThresholdPercent: 100,
  featureGates: {ImageVolume: true}, maxPods: 1000, registryPullQPS: 0, serializeImagePulls: false, eventRecordQPS: 0, kubeAPIQPS: 500, kubeAPIBurst: 500, nodeStatusUpdateFrequency: 1s}`, state))
	serve(t, tools+"/k8s/bin/kubelet", append(flags, "--config="+config, "--kubeconfig="+clientcmd.NewDefaultPathOptions().GetDefaultFilename(),
		"--hostname-override="+name, "--node-ip="+privateAddress)...)
	t.Cleanup(func() { must(t, client.CoreV1().Nodes().Delete(context.Background(), name, metav1.DeleteOptions{})) })
	eventually(t, "the kubelet", func() error {
		n, err := client.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
		if err == nil && (n.Status.NodeInfo.ContainerRuntimeVersion != "containerd://"+k.version || len(n.Status.Images) < images) {
			return errors.New("its node does not have its runtime and images yet")
		}
		return err
	})
}

var pullFailures = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"}

// awaitPull returns the kubelet's own verdict on a pod of one container.
func awaitPull(t *testing.T, client *kubernetes.Clientset, pod *corev1.Pod) (pulled bool, message string) {
	for end := time.Now().Add(2 * time.Minute); time.Now().Before(end); time.Sleep(300 * time.Millisecond) {
		now, err := client.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
		if err != nil || len(now.Status.ContainerStatuses) == 0 {
			continue
		}
		switch state := now.Status.ContainerStatuses[0].State; {
		case state.Waiting == nil:
			return true, "it runs"
		case state.Waiting.Reason != "ContainerCreating" && !slices.Contains(pullFailures, state.Waiting.Reason):
			return false, "it was pulled, and then: " + state.Waiting.Message
		case state.Waiting.Reason != "ContainerCreating":
			return false, state.Waiting.Reason + ": " + state.Waiting.Message
		}
	}
	t.Errorf("the kubelet gave no verdict on %s", pod.Name)
	return false, ""
}
