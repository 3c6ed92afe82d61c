//go:build !disable_dockerconfig && !disable_gcp && !disable_aws

package main

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

// The tests run the program as a process of its own, because Go reads the proxy variables once.
func TestMain(m *testing.M) {
	if os.Getenv("BE_DIGEST") != "" {
		main()
	}
	os.Exit(m.Run())
}

type machine struct {
	*keychaintest.Network
	t        *testing.T
	proxy    *keychaintest.Server
	registry *keychaintest.Registry
	pinned   string
	caFile   string
}

func newMachine(t *testing.T) *machine {
	m := &machine{Network: keychaintest.NewNetwork(), t: t}
	t.Cleanup(m.Close)
	m.Isolate()
	m.proxy, m.caFile = m.Proxy(), m.WriteFile("ca.pem", m.CA())
	for name, value := range map[string]string{"HTTPS_PROXY": m.proxy.URL(), "HTTP_PROXY": m.proxy.URL(), "NO_PROXY": "", "no_proxy": "", "BE_DIGEST": "1"} {
		m.Setenv(name, value)
	}
	m.registry = m.Registry("reg.example", keychaintest.RegistryOptions{})
	m.registry.AddUser("ci", keychaintest.SecretMark, keychaintest.CanPull)
	m.pinned = "reg.example/app@" + m.registry.Push("app:v1")
	m.WriteFile(".docker/config.json", []byte(`{"auths": {"reg.example": {"username": "ci", "password": "`+keychaintest.SecretMark+`"}}}`))
	return m
}

// run checks the exit code, and returns the output.
func (m *machine) run(want int, args ...string) (stdout, stderr string) {
	m.t.Helper()
	self, _ := os.Executable()
	cmd := exec.CommandContext(m.t.Context(), self, args...)
	var out, errs bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != want || strings.Contains(out.String()+errs.String(), keychaintest.SecretMark) {
		m.t.Fatalf("digest %s: %v, want exit code %d and no secret\n%s%s", args, err, want, &out, &errs)
	}
	return out.String(), errs.String()
}

func (m *machine) want(text string, parts ...string) {
	m.t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			m.t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func TestOutput(t *testing.T) {
	m := newMachine(t)
	stdout, stderr := m.run(1, "-ca-file", m.caFile, "reg.example/app:v2", "reg.example/app:v1", "ko.local/app")
	if stdout != m.pinned+"\nko.local/app\n" || strings.Count(stderr, "\n") != 1 {
		t.Errorf("stdout:\n%s\nstderr:\n%s", stdout, stderr)
	}
	m.want(stderr, "digest: NotFound: reg.example/app:v2")

	_, stderr = m.run(0, "-ca-file", m.caFile, "-explain", "reg.example/app:v1")
	m.want(stderr, "PROVIDER SOURCE OUTCOME DETAIL", "config.json accepted", "gcp - not asked", "anonymous not asked")

	stdout, _ = m.run(1, "-ca-file", m.caFile, "-json", "reg.example/app:v1", "me:"+keychaintest.SecretMark+"@reg.example/app")
	var lines [2]struct {
		Image, Tag string
		Error      struct{ Reason string }
	}
	decoder := json.NewDecoder(strings.NewReader(stdout))
	if decoder.Decode(&lines[0]) != nil || decoder.Decode(&lines[1]) != nil || lines[0].Image != m.pinned || lines[0].Tag != "v1" || lines[1].Error.Reason != "InvalidReference" {
		t.Errorf("JSON:\n%s", stdout)
	}
}

func TestFlags(t *testing.T) {
	m := newMachine(t)
	_, stderr := m.run(1, "reg.example/app:v1")
	m.want(stderr, "TLSFailure", "with -ca-file")
	_, stderr = m.run(0, "-ca-file", m.caFile, "-providers", "pullsecrets,dockerconfig", "reg.example/app:v1")
	m.want(stderr, "digest: -providers pullsecrets has no effect")
	_, stderr = m.run(1, "-ca-file", m.caFile, "-providers", "gcp,ecr", "reg.example/app:v1")
	m.want(stderr, "Unauthorized")

	plain := m.Registry("plain.example:5000", keychaintest.RegistryOptions{PlainHTTP: true})
	plain.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
	plain.Push("app:v1")
	_, stderr = m.run(1, "plain.example:5000/app:v1")
	m.want(stderr, "pass -plain-http plain.example:5000")
	m.run(0, "-plain-http", "plain.example:5000", "plain.example:5000/app:v1")
	m.WriteFile(".docker/config.json", []byte("{"))
	_, stderr = m.run(1, "-fail-fast", "-plain-http", "plain.example:5000", "plain.example:5000/app:v1")
	m.want(stderr, "InvalidConfig")
	plain.SetFault(keychaintest.Fault{Hang: true})
	_, stderr = m.run(1, "-timeout", "300ms", "-plain-http", "plain.example:5000", "plain.example:5000/app:v1")
	m.want(stderr, "RegistryUnavailable")

	for want, args := range map[string][]string{
		"usage":              {},
		`no provider "nope"`: {"-providers", "nope", "app"},
		"no PEM certificate": {"-ca-file", os.DevNull, "app"},
		"flags go before":    {"app", "-json"},
		"need both":          {"-image-credential-provider-config", "x", "app"},
	} {
		_, stderr := m.run(2, args...)
		m.want(stderr, want)
	}
}

func TestTheFlagThatAHintNamesWorks(t *testing.T) {
	m := newMachine(t)
	storage := m.Registry("10.0.0.1", keychaintest.RegistryOptions{})
	storage.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
	storage.Push("app:v1")
	m.Serve(http.RedirectHandler("https://10.0.0.1/v2/app/manifests/v1", http.StatusTemporaryRedirect), "front.example")
	_, stderr := m.run(1, "-ca-file", m.caFile, "front.example/app:v1")
	m.want(stderr, "Blocked", "pass -allow-private-redirect front.example")
	m.run(0, "-ca-file", m.caFile, "-allow-private-redirect", "front.example", "front.example/app:v1")
	stdout, _ := m.run(0, "-skip", "Node.example", "node.example/app:v1")
	m.want(stdout, "node.example/app:v1")
}

func TestPlugin(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs a POSIX shell")
	}
	m := newMachine(t)
	m.WriteFile(".docker/config.json", nil)
	plugin := m.WriteFile("plugins/p", []byte(`#!/bin/sh
echo '{"kind": "CredentialProviderResponse", "apiVersion": "credentialprovider.kubelet.k8s.io/v1", "cacheKeyType": "Global",
  "auth": {"reg.example": {"username": "ci", "password": "`+keychaintest.SecretMark+`"}}}'`))
	config := m.WriteFile("plugins.yaml", []byte(`{kind: CredentialProviderConfig, apiVersion: kubelet.config.k8s.io/v1,
  providers: [{name: p, apiVersion: credentialprovider.kubelet.k8s.io/v1, matchImages: [reg.example], defaultCacheDuration: 1m}]}`))
	stdout, _ := m.run(0, "-ca-file", m.caFile, "-image-credential-provider-config", config, "-image-credential-provider-bin-dir", filepath.Dir(plugin), "reg.example/app:v1")
	m.want(stdout, m.pinned)
}

func TestOnlyMetadataAvoidsTheProxy(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs SSL_CERT_FILE, which Go does not read here")
	}
	m := newMachine(t)
	m.Setenv("SSL_CERT_FILE", m.caFile) // with no -ca-file, every transport is the default one
	const ecr = "111122223333.dkr.ecr.us-west-2.amazonaws.com"
	aws, google := m.EKS(keychaintest.EKSOptions{Identity: keychaintest.NodeRole}), m.GKE()
	aws.Registry(ecr).Push("app:v1")
	google.Registry("gcr.io").Push("project/app:v1")
	// Go never proxies 127.0.0.1 or localhost, but would proxy this spelling.
	m.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", strings.Replace(aws.IMDS.URL(), "127.0.0.1", "LocalHost", 1))
	m.Setenv("GCE_METADATA_HOST", strings.Replace(google.Metadata.URL(), "http://127.0.0.1", "LocalHost", 1))

	if _, stderr := m.run(0, ecr+"/app:v1", "gcr.io/project/app:v1"); stderr != "" {
		t.Errorf("stderr: %s", stderr)
	}
	var proxied string
	for _, r := range m.proxy.Requests() {
		proxied += r.Host + " "
	}
	m.want(proxied, "api.ecr.us-west-2.amazonaws.com:443", ecr+":443", "gcr.io:443")
	if strings.Contains(strings.ToLower(proxied), "localhost") {
		t.Errorf("the proxy saw %s", proxied)
	}
}
