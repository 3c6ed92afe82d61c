// Peerdigest is the least that a digest CLI on k8schain can be. It is built for its size, and never run.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/google/go-containerregistry/pkg/authn/k8schain"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func main() {
	ref, err := name.ParseReference(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	kc, err := k8schain.NewNoClient(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	descriptor, err := remote.Head(ref, remote.WithAuthFromKeychain(kc))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(descriptor.Digest)
}
