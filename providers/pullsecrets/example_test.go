package pullsecrets_test

import (
	"context"
	"fmt"

	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
)

func Example() {
	// A controller has clientgo.New(clientset) here.
	reader, workload := clientgo.FromSecrets(corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "regcred"},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: []byte(`{"auths": {"*.example": {"username": "ci", "password": "hunter2"}}}`)},
	})
	chain := keychain.New(keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: reader}))
	defer chain.Close()

	fmt.Println(chain.For(workload).Explain(context.Background(), name.MustParseReference("registry.example/app").Context()))
	// Output: pullsecrets secret team-a/regcred: found
}
