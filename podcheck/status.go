package podcheck

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

// This file reads what the kubelet has reported: the images on its node, and its own pulls for a pod.

// A presence says whether an image is on the node.
type presence int

const (
	absent presence = iota
	unsure
	present
)

// A node's status lists its largest images, each by a few names. These are the kubelet's default limits.
const listedImages, listedNames = 50, 5

// verifiesPulls is the release from which a kubelet may have an image pulled again, to see that the pod has access to it.
var verifiesPulls = version.MajorMinor(1, 35)

// presence says whether the image is on each node that the pod may be on, and if that is unsure, why.
func (u *use) presence() (_ presence, whyUnsure string) {
	nodes := u.place.nodes
	switch {
	case u.waiting() != nil:
		return absent, ""
	case u.hasRun():
		return present, ""
	case nodes == nil && (u.pod.Spec.NodeName != "" || u.policy == corev1.PullNever):
		return unsure, fmt.Sprintf("%s, and with imagePullPolicy %s an image that is there is not pulled", u.place.why, u.policy)
	}
	counts := map[presence]int{}
	for _, n := range nodes {
		found, why := u.presenceOn(n)
		if counts[found]++; found == unsure {
			whyUnsure = why
		}
	}
	switch {
	case nodes != nil && counts[present] == len(nodes):
		return present, ""
	case counts[present] > 0:
		return unsure, "the image is on some of the nodes that the pod may be on, and is not pulled there"
	case counts[absent] == 0 && nodes != nil:
		return unsure, whyUnsure
	}
	return absent, ""
}

func (u *use) presenceOn(n *corev1.Node) (_ presence, whyUnsure string) {
	complete := len(n.Status.Images) < listedImages
	for _, image := range n.Status.Images {
		complete = complete && len(image.Names) < listedNames
		if !slices.ContainsFunc(image.Names, func(name string) bool { return u.isNamed(n, name) }) {
			continue
		}
		if kubelet, err := version.ParseGeneric(n.Status.NodeInfo.KubeletVersion); err == nil && kubelet.AtLeast(verifiesPulls) {
			return unsure, "the image is on the node, but a kubelet of 1.35 or later keeps it from a pod that lacks the login with which it was pulled"
		}
		return present, ""
	}
	if !complete {
		return unsure, fmt.Sprintf("a node lists only its larger images, so this one may be there, and with imagePullPolicy %s it is then not pulled", u.policy)
	}
	return absent, ""
}

// isNamed reports whether a name in a node's list is the image's. CRI-O finds a short name under any registry.
func (u *use) isNamed(n *corev1.Node, name string) bool {
	short := reference.FamiliarString(u.name)
	isShort := !strings.HasPrefix(u.image, reference.Domain(u.name)+"/") && reference.Domain(u.name) == "docker.io"
	return name == u.name.String() || (isShort && strings.HasPrefix(n.Status.NodeInfo.ContainerRuntimeVersion, string(node.CRIO)) && strings.HasSuffix(name, "/"+short))
}

// statuses returns those of the containers that wait for the image. For a volume, that is all of the pod's.
func (u *use) statuses() []corev1.ContainerStatus {
	if !u.exists {
		return nil
	}
	status := &u.pod.Status
	all := slices.Concat(status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses)
	return slices.DeleteFunc(all, func(s corev1.ContainerStatus) bool { return !u.volume && !slices.Contains(u.containers, s.Name) })
}

// hasRun reports whether the kubelet has had this image for this pod.
func (u *use) hasRun() bool {
	return !u.volume && u.waiting() == nil && slices.ContainsFunc(u.statuses(), func(s corev1.ContainerStatus) bool {
		// After a pod's image is changed, its status still shows the old one. A runtime may also report another of an image's names.
		ran, err := reference.ParseDockerRef(s.Image)
		same := err != nil || ran.String() == fmt.Sprint(u.name)
		if _, digest, pinned := strings.Cut(u.image, "@"); pinned {
			same = strings.HasSuffix(s.ImageID, digest)
		}
		return s.ImageID != "" && (same || u.pod.Generation == 1)
	})
}

// pullFailures are the reasons for which a container waits when the kubelet could not get an image.
var pullFailures = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed"}

// waiting returns the state of a container for which the kubelet could not get the image, or nil.
func (u *use) waiting() *corev1.ContainerStateWaiting {
	for _, s := range u.statuses() {
		if w := s.State.Waiting; w != nil && slices.Contains(pullFailures, w.Reason) && u.isMeantBy(w.Message) {
			return w
		}
	}
	return nil
}

// isMeantBy tells a container's image from a volume's, since the kubelet reports both as the container's.
func (u *use) isMeantBy(message string) bool {
	namesVolume := slices.ContainsFunc(u.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Image != nil && names(message, v.Image.Reference) })
	return names(message, u.image) || (!u.volume && !namesVolume)
}

// names reports whether a message has an image's name, as the pod has written it or as the runtime does.
func names(message, image string) bool {
	full, err := reference.ParseDockerRef(image)
	return strings.Contains(message, image) || (err == nil && strings.Contains(message, full.String()))
}

// kubeletError returns the kubelet's own error for the image, or "". During a back-off, only an event may have the cause.
func (u *use) kubeletError(ctx context.Context) string {
	w := u.waiting()
	if w == nil {
		return ""
	}
	message := w.Message
	if w.Reason == "ImagePullBackOff" && u.opts.Client != nil {
		ctx, cancel := u.withTimeout(ctx)
		defer cancel()
		selector := fields.Set{"involvedObject.name": u.pod.Name, "reason": "Failed"}.String()
		if events, err := u.opts.Client.CoreV1().Events(u.pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector}); err == nil {
			slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
			for _, event := range events.Items {
				if event.InvolvedObject.UID == u.pod.UID && strings.Contains(event.Message, `"`+u.image+`"`) {
					message = event.Message
				}
			}
		}
	}
	// The kubelet and the runtime repeat the name several times, and the cause comes last.
	for _, name := range []string{u.image, fmt.Sprint(u.name)} {
		message = strings.ReplaceAll(message, ` "`+name+`"`, "")
	}
	return scrub.Text(strings.TrimSuffix(w.Reason+": "+strings.ReplaceAll(message, u.image, scrub.Name(u.image)), ": "), u.keyring.passwords()...)
}
