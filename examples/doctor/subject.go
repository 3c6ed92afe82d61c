package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // as in kubectl
	"k8s.io/client-go/tools/clientcmd"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
)

// A subject is who pulls which images. For this machine itself, only images and platform are set.
type subject struct {
	images   []string
	platform string
	notes    []string // what the check cannot know

	clientset      kubernetes.Interface
	reader         cluster.Reader
	kubectl        []string // the start of a command for the same cluster and namespace
	workload       keychain.Workload
	pod            string
	accountSecrets []string
	accountUnread  bool // it may have secrets that are not known here
	localLogins    bool // this machine's stand in for the node's identity
}

// connect finds the cluster and the namespace as kubectl does. It sends nothing.
func (s *subject) connect(opts *options) error {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = opts.kubeconfig, nil // migrating would write a file
	overrides := &clientcmd.ConfigOverrides{CurrentContext: opts.context}
	overrides.Context.Namespace = opts.namespace
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return fmt.Errorf("there is no kubeconfig; pass -kubeconfig, or set %s", clientcmd.RecommendedConfigPathEnvVar)
	} else if err != nil {
		return err
	}
	namespace, _, err := kubeconfig.Namespace()
	if err != nil {
		return err
	}
	config.QPS, config.Burst = 50, 100
	if s.clientset, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	s.reader, s.pod = clientgo.New(s.clientset), opts.pod
	s.workload = keychain.Workload{Namespace: namespace, ServiceAccount: opts.serviceAccount, PullSecrets: opts.secrets}
	s.kubectl = []string{"kubectl", "-n", namespace}
	if opts.kubeconfig != "" {
		s.kubectl = append(s.kubectl, "--kubeconfig", opts.kubeconfig)
	}
	if opts.context != "" {
		s.kubectl = append(s.kubectl, "--context", opts.context)
	}
	return nil
}

// read gets the pod, if there is one, and its node and ServiceAccount.
func (s *subject) read(ctx context.Context) error {
	identity := "The node's own identity is not known here, and may be let in where these secrets are not. To try this machine's logins in its place, pass -local-logins."
	if s.localLogins {
		identity = "This machine's logins stood in for the node's own identity, which may have more or less access."
	}
	s.notes = []string{identity, "The node's network is not known here. It may differ from this machine's in DNS, firewalls, proxies, mirrors and trusted CAs."}

	if s.pod != "" {
		pod, err := s.clientset.CoreV1().Pods(s.workload.Namespace).Get(ctx, s.pod, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("reading pod %s/%s: %w", s.workload.Namespace, s.pod, err)
		}
		s.workload, s.images = clientgo.Workload(s.workload.Namespace, &pod.Spec), clientgo.Images(&pod.Spec)
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			if c.ImagePullPolicy == corev1.PullNever {
				s.notes = append(s.notes, fmt.Sprintf("Container %q has imagePullPolicy Never, so its image must be on the node already.", c.Name))
			}
		}
		if s.platform == "" {
			s.platform = s.platformOf(ctx, &pod.Spec)
		}
	}
	account, err := s.reader.ServiceAccount(ctx, s.workload.Namespace, s.workload.ServiceAccountName())
	s.accountSecrets, s.accountUnread = validNames(account.PullSecrets), err != nil && !errors.Is(err, cluster.ErrNotFound)
	return nil
}

// validNames drops what no secret can be called. The API server lets a tenant write any text there.
func validNames(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return validation.IsDNS1123Subdomain(name) != nil })
}

func (s *subject) platformOf(ctx context.Context, pod *corev1.PodSpec) string {
	os, architecture, unknown := pod.NodeSelector[corev1.LabelOSStable], pod.NodeSelector[corev1.LabelArchStable], "The pod has no node yet"
	build := pod.NodeSelector[corev1.LabelWindowsBuild]
	if pod.NodeName != "" {
		unknown = "The pod's node cannot be read, or names no platform"
		if node, err := s.clientset.CoreV1().Nodes().Get(ctx, pod.NodeName, metav1.GetOptions{}); err == nil {
			os = cmp.Or(node.Status.NodeInfo.OperatingSystem, node.Labels[corev1.LabelOSStable], os)
			architecture = cmp.Or(node.Status.NodeInfo.Architecture, node.Labels[corev1.LabelArchStable], architecture)
			build = cmp.Or(node.Labels[corev1.LabelWindowsBuild], build)
		}
	}
	if architecture == "" {
		s.notes = append(s.notes, unknown+", so any platform passes. To require one, pass -platform.")
		return ""
	}
	return strings.TrimSuffix(cmp.Or(os, "linux")+"/"+architecture+":"+build, ":")
}

// secretReader returns where pull secrets are read. For a pod that exists, the kubelet
// uses only those in its spec, into which the API server has copied any of its ServiceAccount's.
func (s *subject) secretReader() cluster.Reader {
	if s.pod != "" {
		return withoutAccounts{s.reader}
	}
	return s.reader
}

type withoutAccounts struct{ cluster.Reader }

func (withoutAccounts) ServiceAccount(context.Context, string, string) (cluster.ServiceAccount, error) {
	return cluster.ServiceAccount{}, nil
}
