package podcheck_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/podcheck"
	"github.com/ctxchain/ctxchain/resolve"
)

// An admission webhook warns of a pod that could not pull.
func Example() {
	network := keychaintest.NewNetwork()
	defer network.Close()
	network.Registry("registry.example", keychaintest.RegistryOptions{}).Push("team/app:v1")
	ctx, client, opts := context.Background(), fake.NewClientset(), resolve.Options{Transport: network.Transport()}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: "registry.example/team/app:v1"}}}}

	checker := podcheck.New(podcheck.Options{Client: client, Resolver: opts})
	defer checker.Close()

	// For each pod that is being admitted:
	for _, verdict := range checker.Check(ctx, podcheck.Request{Planned: []*corev1.Pod{pod}}) {
		if verdict.Outcome == podcheck.Fails {
			fmt.Println(verdict.Image.Input, "cannot be pulled:", verdict.Error.Reason)
		}
	}
	// Output: registry.example/team/app:v1 cannot be pulled: Unauthorized
}
