package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

const (
	privateHost = "registry5.example"
	privateRepo = privateHost + "/team/app"
	ecrRepo     = "111122223333.dkr.ecr.us-west-2.amazonaws.com/app"
	publicImage = "gcr.io/distroless/static:v1"
)

// A row is one line of the table, with the contenders that can do its work.
type row struct {
	title      string
	contenders []string
	measure    func(who string) string
}

// The groups of contenders.
var (
	keychains = []string{ours, peer}                   // These read pull secrets and ask clouds.
	stores    = []string{ours, peer, oras}             // These read a Docker config.
	resolvers = []string{ours, oras, ggcr, containerd} // These keep tokens between lookups.
)

func rows() []row {
	rows := []row{
		{"Warm lookup: Docker config of 10 entries", stores, withFakes(func(n *keychaintest.Network, who string) string {
			n.WriteFile(".docker/config.json", dockerConfig(10))
			return child(who, "warm", privateRepo, "0")
		})},
	}
	for _, entries := range []int{10, 100, 10_000} {
		rows = append(rows, row{fmt.Sprintf("Warm lookup: secret of %d entries", entries), keychains, withFakes(func(_ *keychaintest.Network, who string) string {
			return child(who, "warm", privateRepo, strconv.Itoa(entries))
		})})
	}
	return append(rows,
		row{"Warm lookup: ECR, static keys", keychains, withFakes(func(n *keychaintest.Network, who string) string {
			id, secret := n.AWS().Keys("arn:aws:iam::111122223333:user/bench")
			n.Setenv("AWS_ACCESS_KEY_ID", id)
			n.Setenv("AWS_SECRET_ACCESS_KEY", secret)
			return child(who, "warm", ecrRepo, "0")
		})},
		row{"Warm lookup: ECR, IRSA", keychains, withFakes(func(n *keychaintest.Network, who string) string {
			n.EKS(keychaintest.EKSOptions{})
			return child(who, "warm", ecrRepo, "0")
		})},
		row{"Warm lookups on all cores, against one", stores, withFakes(func(n *keychaintest.Network, who string) string {
			n.WriteFile(".docker/config.json", dockerConfig(10))
			return child(who, "scale")
		})},
		row{"100 lookups of one tag, with a pull secret", stores, withFakes(func(n *keychaintest.Network, who string) string {
			registry := n.Registry(privateHost, keychaintest.RegistryOptions{})
			registry.AddUser("user", "password", keychaintest.CanPull)
			child(who, "hundred", registry.Push("team/app:v1"))
			return fmt.Sprint(registry.Count(), " requests")
		})},
		row{"Requests, cold: an open registry", resolvers, requestsOfLast(openRegistry, "team/app")},
		row{"Requests, cold: Basic", resolvers, requestsOfLast(basicRegistry, "team/app")},
		row{"Requests, cold: Bearer", resolvers, requestsOfLast(bearerRegistry, "team/app")},
		row{"Requests, another repository: Bearer", resolvers, requestsOfLast(bearerRegistry, "team/app", "team/other")},
		row{"Requests, warm: Bearer", resolvers, requestsOfLast(bearerRegistry, "team/app", "team/app")},
		row{"Warm digest, against a bare HEAD", resolvers, withFakes(func(_ *keychaintest.Network, who string) string {
			return child(who, "overhead", "deadline")
		})},
		row{"Warm digest, against a bare HEAD, with no deadline in ctx", resolvers, withFakes(func(_ *keychaintest.Network, who string) string {
			return child(who, "overhead", "none")
		})},
		row{"Load: 503 for 30 s, under 100 lookups a second", resolvers, loaded(outage)},
		row{"Load: 500 images at once, and 20 connections", resolvers, loaded(connectionLimit)},
		row{"Load: 500 images at once, and 100 requests a second", resolvers, loaded(rateLimit)},
		row{"500 cold lookups under IRSA", keychains, withFakes(func(n *keychaintest.Network, who string) string {
			aws := n.EKS(keychaintest.EKSOptions{})
			child(who, "herd")
			return fmt.Sprintf("%d STS, %d ECR", aws.STS.Count(), aws.ECR.Count())
		})},
		row{"A public image, metadata hung, 2s deadline", keychains, withFakes(func(n *keychaintest.Network, who string) string {
			google := n.GKE()
			google.Metadata.SetFault(keychaintest.Fault{Hang: true})
			registry := google.Registry("gcr.io")
			registry.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
			registry.Push("distroless/static:v1")
			return child(who, "hung")
		})},
		row{"Stripped CLI, all clouds", keychains, func(who string) string { return size(who, "") }},
		row{"Stripped CLI, no clouds", []string{ours}, func(who string) string { return size(who, "disable_aws,disable_gcp,disable_azure") }},
	)
}

// withFakes gives a measurement a network and a home directory of its own.
func withFakes(measure func(*keychaintest.Network, string) string) func(string) string {
	return func(who string) string {
		n := keychaintest.NewNetwork()
		defer n.Close()
		n.Isolate()
		proxy := n.Proxy().URL()
		for name, value := range map[string]string{"HTTPS_PROXY": proxy, "HTTP_PROXY": proxy, "NO_PROXY": "", "no_proxy": "", "SSL_CERT_FILE": n.WriteFile("ca.pem", n.CA())} {
			n.Setenv(name, value)
		}
		return measure(n, who)
	}
}

func loaded(load string) func(string) string {
	return withFakes(func(_ *keychaintest.Network, who string) string { return child(who, "load", load) })
}

// requestsOfLast counts the requests of the last lookup, those for tokens too, in a
// process that looks up one tag in each of the repositories in turn.
func requestsOfLast(registry http.HandlerFunc, repos ...string) func(string) string {
	return withFakes(func(n *keychaintest.Network, who string) string {
		server := n.Serve(registry, privateHost)
		count := func(repos []string) int {
			before := server.Count()
			child(who, "lookups", repos...)
			return server.Count() - before
		}
		return strconv.Itoa(count(repos) - count(repos[:len(repos)-1]))
	})
}

func size(who, tags string) string {
	dir := must(os.MkdirTemp("", "bench"))
	defer os.RemoveAll(dir)
	check(os.Setenv("CGO_ENABLED", "0"))
	source, binary := map[string]string{ours: "../../../examples/digest", peer: "peerdigest"}[who], filepath.Join(dir, "cli")
	output("go", "build", "-C", source, "-trimpath", "-ldflags=-s -w", "-tags="+tags, "-o", binary, ".")
	return fmt.Sprintf("%.1f MB", float64(must(os.Stat(binary)).Size())/1e6)
}
