package clientgo

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/ctxchain/ctxchain/keychain"
)

// Workload returns who a pod's images are pulled for. With an empty namespace, as a pod
// may have while it is being admitted, its lookups are InvalidConfig.
func Workload(namespace string, pod *corev1.PodSpec) keychain.Workload {
	w := keychain.Workload{Namespace: namespace}
	if pod != nil {
		w.ServiceAccount, w.PullSecrets = cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount), names(pod.ImagePullSecrets)
	}
	return w
}

// Images returns a pod's images, each once: those of its init containers,
// containers, ephemeral containers and image volumes.
func Images(pod *corev1.PodSpec) []string {
	if pod == nil {
		return nil
	}
	var images []string
	add := func(image string) {
		if image != "" && !slices.Contains(images, image) {
			images = append(images, image)
		}
	}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		add(c.Image)
	}
	for _, c := range pod.EphemeralContainers {
		add(c.Image)
	}
	for _, v := range pod.Volumes {
		if v.Image != nil {
			add(v.Image.Reference)
		}
	}
	return images
}
