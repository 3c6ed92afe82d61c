package hosts_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log"

	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// Read a directory in containerd's layout, such as a mounted ConfigMap.
func ExampleLoad() {
	_, err := hosts.Load(hosts.Options{Containerd: []string{"testdata/certs.d"}})
	fmt.Println(err)

	_, err = hosts.Load(hosts.Options{RegistriesYAML: "testdata/misspelt.yaml"})
	fmt.Println(errors.Is(err, fs.ErrNotExist))
	// Output:
	// <nil>
	// true
}

// Read whatever this machine's container runtimes read.
func ExampleSystemOptions() {
	cfg, err := hosts.Load(hosts.SystemOptions())
	if err != nil {
		log.Fatal(err)
	}
	_ = cfg // Give it to the resolver.
}

// Send Docker Hub's images to a mirror, and then to Docker Hub.
func ExampleNew() {
	_, err := hosts.New(hosts.Registry{
		Name:    "docker.io",
		Mirrors: []hosts.Mirror{{URL: "https://mirror.example"}},
	})
	fmt.Println(err)
	// Output: <nil>
}

// Read a registry's images from its copy in China, and never ask the original.
func ExampleNew_rewrite() {
	_, err := hosts.New(hosts.Registry{
		Name:     "111111111111.dkr.ecr.us-west-2.amazonaws.com",
		Location: "222222222222.dkr.ecr.cn-north-1.amazonaws.com.cn",
	})
	fmt.Println(err)
	// Output: <nil>
}

// Use a plain HTTP mirror in the cluster, and forbid requests to the registry itself.
func ExampleNew_block() {
	_, err := hosts.New(hosts.Registry{
		Name:    "quay.io",
		Mirrors: []hosts.Mirror{{URL: "http://cache.registry.svc:5000/quay"}},
		Blocked: true,
	})
	fmt.Println(err)
	// Output: <nil>
}

// Trust a private certificate authority, and present a client certificate.
func ExampleNew_tls() {
	cfg, err := hosts.New(hosts.Registry{
		Name:     "registry.corp.example",
		CAFile:   "/etc/registry-tls/ca.crt",
		CertFile: "/etc/registry-tls/tls.crt",
		KeyFile:  "/etc/registry-tls/tls.key",
	})
	if err != nil {
		log.Fatal(err)
	}
	_ = cfg // Give it to the resolver.
}

// Let the mirror that a file lists redirect to storage at a private address.
func ExampleConfig_With() {
	cfg, err := hosts.Load(hosts.Options{Containerd: []string{"testdata/certs.d"}})
	if err != nil {
		log.Fatal(err)
	}
	_, err = cfg.With(hosts.Registry{Name: "mirror.example", AllowPrivateRedirect: true})
	fmt.Println(err)
	// Output: <nil>
}
