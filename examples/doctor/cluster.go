package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // as in kubectl
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/ctxchain/ctxchain/podcheck"
)

// An apiServer is the cluster that the flags name. Without one, only namespace is set.
type apiServer struct {
	client    kubernetes.Interface
	host      string // its name or address
	namespace string
	kubectl   []string // the arguments that make kubectl use the same cluster
}

// connect finds the cluster and the namespace as kubectl does. It sends nothing.
func connect(opts *options) (*apiServer, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = opts.kubeconfig, nil // migrating would write a file
	overrides := &clientcmd.ConfigOverrides{CurrentContext: opts.context}
	overrides.Context.Namespace = opts.namespace
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("there is no kubeconfig; pass -kubeconfig, or set %s", clientcmd.RecommendedConfigPathEnvVar)
	} else if err != nil {
		return nil, err
	}
	api := new(apiServer)
	if api.namespace, _, err = kubeconfig.Namespace(); err != nil {
		return nil, err
	}
	if opts.kubeconfig != "" {
		api.kubectl = append(api.kubectl, "--kubeconfig", opts.kubeconfig)
	}
	if opts.context != "" {
		api.kubectl = append(api.kubectl, "--context", opts.context)
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	api.host = server.Hostname()
	config.QPS, config.Burst = 50, 100
	api.client, err = kubernetes.NewForConfig(config)
	return api, err
}

// isAllHere reports whether the API server and each node are on this machine, as with k3s or MicroK8s
// on a laptop. The nodes then share its loopback address. Those of kind or minikube have their own.
func (api *apiServer) isAllHere(ctx context.Context) bool {
	if !isThisMachine(api.host) {
		return false
	}
	nodes, err := api.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 10})
	if err != nil {
		return apierrors.IsNotFound(err)
	}
	return nodes.Continue == "" && !slices.ContainsFunc(nodes.Items, func(n corev1.Node) bool {
		return slices.ContainsFunc(n.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP && !isThisMachine(a.Address) })
	})
}

func isThisMachine(host string) bool {
	ip := net.ParseIP(host)
	own, _ := net.InterfaceAddrs() // without them, only loopback counts
	return host == "localhost" || ip.IsLoopback() || slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(ip)
	})
}

// request returns the pods that the arguments name.
func (api *apiServer) request(ctx context.Context, opts *options, stdin io.Reader) (podcheck.Request, error) {
	var req podcheck.Request
	if opts.images != nil {
		req.Planned = []*corev1.Pod{api.imaginedPod(opts)}
		return req, api.refusePodNames(ctx, opts.images)
	}
	for _, file := range opts.files {
		if err := addManifests(&req, file, stdin, api.namespace); err != nil {
			return req, err
		}
	}
	namespace := api.namespace
	if opts.allNamespaces {
		namespace = metav1.NamespaceAll
	}
	for _, o := range opts.objects {
		if err := api.add(ctx, &req, o, namespace, opts.selector); err != nil {
			return req, fmt.Errorf("reading %s %s: %w", o.kind.name, path.Join(namespace, o.name), err)
		}
	}
	if req.Pods == nil && req.Planned == nil {
		return req, errors.New("found no pod to check")
	}
	return req, nil
}

// imaginedPod has the images on the command line. It pulls them whether or not a node has them, since that is the question.
func (api *apiServer) imaginedPod(opts *options) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: api.namespace}, Spec: corev1.PodSpec{ServiceAccountName: opts.serviceAccount}}
	for _, name := range opts.secrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	for _, image := range opts.images {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Image: image, ImagePullPolicy: corev1.PullAlways})
	}
	return pod
}

// refusePodNames keeps a pod's bare name from being looked up on Docker Hub.
func (api *apiServer) refusePodNames(ctx context.Context, images []string) error {
	for _, image := range images {
		if api.client == nil || strings.ContainsAny(image, "/:@") {
			continue
		}
		if _, err := api.client.CoreV1().Pods(api.namespace).Get(ctx, image, metav1.GetOptions{}); err == nil {
			return fmt.Errorf("%q is a pod, so write pod/ before it; for an image of that name, write docker.io/ before it", image)
		}
	}
	return nil
}

// add adds the pods of one object, or of all that have the labels.
func (api *apiServer) add(ctx context.Context, req *podcheck.Request, o object, namespace, selector string) error {
	if o.kind == pods && o.name != "" {
		pod, err := api.client.CoreV1().Pods(namespace).Get(ctx, o.name, metav1.GetOptions{})
		if err == nil {
			pod.Namespace, pod.Name = namespace, o.name
			req.Pods = append(req.Pods, pod)
		}
		return err
	}
	if o.kind == pods {
		found, err := api.livePods(ctx, namespace, selector)
		req.Pods = append(req.Pods, found...)
		return err
	}
	root := path.Join("/apis", o.group, "v1")
	if o.group == "" {
		root = "/api/v1"
	}
	get := api.client.Discovery().RESTClient().Get().AbsPath(root).NamespaceIfScoped(namespace, namespace != "").Resource(o.kind.name + "s")
	if o.name != "" {
		get = get.Name(o.name)
	} else if selector != "" {
		get = get.Param("labelSelector", selector)
	}
	result := get.Do(ctx)
	data, _ := result.Raw()
	if err := result.Error(); err != nil {
		return err
	}
	workloads, err := parseWorkloads(data, o.kind)
	for _, w := range workloads {
		api.addWorkload(ctx, req, w)
	}
	return err
}

// addWorkload adds a workload's pods, which have the kubelet's errors, and its template, from which the next is made.
func (api *apiServer) addWorkload(ctx context.Context, req *podcheck.Request, w workload) {
	req.Planned = append(req.Planned, w.template)
	if w.selector != "" {
		running, _ := api.livePods(ctx, w.template.Namespace, w.selector) // without them, only the template is judged
		req.Pods = append(req.Pods, running...)
	}
}

// livePods lists the pods that may still pull.
func (api *apiServer) livePods(ctx context.Context, namespace, selector string) (live []*corev1.Pod, _ error) {
	list, err := api.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	for i, pod := range list.Items {
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			live = append(live, &list.Items[i])
		}
	}
	return live, nil
}
