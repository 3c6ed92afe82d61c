package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

var scenes = []struct {
	title string
	play  func(*stage)
}{
	{"A private image, with a saved Docker login", privateImage},
	{"A workload whose first pull secret is stale", staleSecret},
	{"Incident A: Google's metadata server accepts, and never answers", hungMetadata},
	{"Incident B: a pod on EKS with no role, and IMDS with hop limit 1", hopLimit},
	{"Incident C: an image that exists only on the node", nodeLocal},
	{"Incident D: a role in China, and an image in us-west-2", wrongPartition},
	{"The cure for incident D: a rewrite to the registry's copy in China", rewriteToCopy},
	{"Incident E: the token is good, and the tag was never pushed", missingTag},
}

const (
	oregon  = "111122223333.dkr.ecr.us-west-2.amazonaws.com"
	beijing = "111122223333.dkr.ecr.cn-north-1.amazonaws.com.cn"
)

func dockerConfig(password string) []byte {
	return fmt.Appendf(nil, `{"auths": {"registry.example": {"username": "ci", "password": %q}}}`, password)
}

func (s *stage) privateRegistry() {
	registry := s.network.Registry("registry.example", keychaintest.RegistryOptions{})
	registry.AddUser("ci", "current-password", keychaintest.CanPull)
	registry.Push("team/app:v1")
}

func privateImage(s *stage) {
	s.privateRegistry()
	s.network.WriteFile(".docker/config.json", dockerConfig("current-password"))
	_, resolver := s.start(keychain.Options{}, nil)
	s.digest(resolver, "registry.example/team/app:v1", "")
}

func staleSecret(s *stage) {
	s.privateRegistry()
	api := new(keychaintest.Cluster) // a controller has clientgo.New(client) here
	api.SetPullSecret("team-a", "old", "registry.example", "ci", "last-year's-password")
	api.SetPullSecret("team-a", "new", "registry.example", "ci", "current-password")
	for _, namespace := range []string{"team-a", "team-b"} {
		api.SetServiceAccount(cluster.ServiceAccount{Namespace: namespace, Name: "default"})
	}
	_, resolver := s.start(keychain.Options{}, api)
	names := []string{"old", "new"}
	s.digest(resolver.For(keychain.Workload{Namespace: "team-a", PullSecrets: names}), "registry.example/team/app:v1", "")
	s.say("Another namespace, which names the same secrets:")
	s.digest(resolver.For(keychain.Workload{Namespace: "team-b", PullSecrets: names}), "registry.example/team/app:v1", keychain.Unauthorized)
}

func hungMetadata(s *stage) {
	const image = "gcr.io/distroless/static:nonroot"
	google := s.network.GKE()
	registry := google.Registry("gcr.io")
	registry.Allow(keychaintest.Everyone, "distroless/*", keychaintest.CanPull)
	registry.Push("distroless/static:nonroot")
	google.Metadata.SetFault(keychaintest.Fault{Hang: true})

	changes := make(chan keychain.Change, 8)
	await := func() {
		select {
		case <-changes:
		case <-time.After(10 * time.Second):
			s.surprises = append(s.surprises, errors.New("the chain's health did not change"))
		}
	}
	// With the default Timeout, the provider itself gives up after five seconds.
	chain, resolver := s.start(keychain.Options{Timeout: time.Second, Reporter: func(c keychain.Change) { changes <- c }}, nil)
	s.digest(resolver, image, "")
	await()
	s.status(chain)
	s.digest(resolver, image, "")

	s.say("With FailFast:")
	_, strict := s.start(keychain.Options{Timeout: time.Second, FailFast: true}, nil)
	s.digest(strict, image, keychain.ProviderTimeout)

	s.say("The metadata server comes back, and nothing is restarted:")
	google.Metadata.Heal()
	s.digest(resolver, image, "") // its backoff has passed by now, so this starts a fetch
	await()
	s.status(chain)
	s.digest(resolver, image, "")
}

func hopLimit(s *stage) {
	aws := s.network.EKS(keychaintest.EKSOptions{Identity: keychaintest.NodeRole, HopLimitOne: true})
	aws.Registry(oregon).Push("app:v1")
	_, resolver := s.start(keychain.Options{}, nil)
	s.digest(resolver, oregon+"/app:v1", keychain.ProviderUnavailable)

	s.say("With IRSA:")
	aws = s.network.EKS(keychaintest.EKSOptions{Identity: keychaintest.IRSA, HopLimitOne: true})
	aws.Registry(oregon).Push("app:v1")
	_, resolver = s.start(keychain.Options{}, nil)
	s.digest(resolver, oregon+"/app:v1", "")
	s.say("Requests to IMDS: %d", aws.IMDS.Count())
}

func nodeLocal(s *stage) {
	s.network.SetDNS("images.local", keychaintest.NoSuchHost)
	_, resolver := s.start(keychain.Options{}, nil)
	s.digest(resolver, "ko.local/cmd/queue:abc", "")
	s.digest(resolver, "images.local/cmd/queue:abc", keychain.DNSFailure)
}

func wrongPartition(s *stage) {
	aws := s.network.EKS(keychaintest.EKSOptions{Region: "cn-north-1"})
	aws.Registry(oregon).Push("app:v1")
	aws.Registry(beijing).Push("app:v1")
	_, resolver := s.start(keychain.Options{}, nil)
	s.digest(resolver, oregon+"/app:v1", keychain.PartitionMismatch)
	s.say("Requests to STS and ECR: %d", aws.STS.Count()+aws.ECR.Count())
	s.digest(resolver, beijing+"/app:v1", "")
}

func rewriteToCopy(s *stage) {
	aws := s.network.EKS(keychaintest.EKSOptions{Region: "cn-north-1"})
	original := aws.Registry(oregon)
	aws.Registry(beijing).Push("app:v1")
	rewrite, err := hosts.New(hosts.Registry{Name: oregon, Location: beijing})
	if err != nil {
		s.surprises = append(s.surprises, err)
		return
	}
	chain, _ := s.start(keychain.Options{}, nil)
	resolver := resolve.New(chain, resolve.Options{Transport: s.network.Transport(), Hosts: rewrite})
	s.say("The image keeps its name, and is looked up in China with the Chinese role:")
	s.digest(resolver, oregon+"/app:v1", "")
	s.say("Requests to us-west-2: %d", original.Count())
}

func missingTag(s *stage) {
	aws := s.network.EKS(keychaintest.EKSOptions{})
	aws.Registry(oregon).Push("app:v1")
	chain, resolver := s.start(keychain.Options{}, nil)
	s.digest(resolver, oregon+"/app:v2", keychain.NotFound)
	report, _ := resolver.Check(context.Background(), oregon+"/app:v2", resolve.CheckOptions{}) // its error is the one above
	s.say("Check finds these tags near it: %v", report.NearTags)
	s.digest(resolver, oregon+"/ap:v1", keychain.NotFound)
	s.status(chain)
	s.say("Tokens fetched: %d", aws.ECR.Count())
}
