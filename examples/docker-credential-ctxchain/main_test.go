//go:build linux && !disable_aws && !disable_gcp && !disable_azure

package main

import (
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/docker/docker-credential-helpers/credentials"

	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

const (
	ecr      = "111122223333.dkr.ecr.us-west-2.amazonaws.com"
	notFound = "credentials not found in native keychain\n"
)

// The tests run the program as a process of its own, because Go reads the proxy variables once.
func TestMain(m *testing.M) {
	if os.Getenv("BE_HELPER") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func newNetwork(t *testing.T) *keychaintest.Network {
	n := keychaintest.NewNetwork()
	t.Cleanup(n.Close)
	n.Isolate()
	for name, value := range map[string]string{"HTTPS_PROXY": n.Proxy().URL(), "NO_PROXY": "", "no_proxy": "", "SSL_CERT_FILE": n.WriteFile("ca.pem", n.CA()), "BE_HELPER": "1"} {
		n.Setenv(name, value)
	}
	return n
}

func call(t *testing.T, action, input string) (stdout, stderr string, ok bool) {
	self, _ := os.Executable()
	cmd := exec.CommandContext(t.Context(), self, action)
	var out, errs strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errs
	err := cmd.Run()
	if strings.Contains(errs.String(), keychaintest.SecretMark) {
		t.Errorf("a secret is on stderr: %s", &errs)
	}
	return out.String(), errs.String(), err == nil
}

func TestGet(t *testing.T) {
	n := newNetwork(t)
	aws, google, azure := n.EKS(keychaintest.EKSOptions{}), n.GKE(), n.AKS(keychaintest.AKSOptions{})
	azure.Registry("acme.azurecr.io")
	plugin := n.WriteFile("plugins/p", []byte(`#!/bin/sh
echo '{"kind": "CredentialProviderResponse", "apiVersion": "credentialprovider.kubelet.k8s.io/v1", "cacheKeyType": "Global", "auth": {"docker.io": {"username": "node", "password": "p"}}}'`))
	n.Setenv("CTXCHAIN_IMAGE_CREDENTIAL_PROVIDER_BIN_DIR", filepath.Dir(plugin))
	n.Setenv("CTXCHAIN_IMAGE_CREDENTIAL_PROVIDER_CONFIG", n.WriteFile("plugins.yaml", []byte(`{kind: CredentialProviderConfig, apiVersion: kubelet.config.k8s.io/v1,
  providers: [{name: p, apiVersion: credentialprovider.kubelet.k8s.io/v1, matchImages: [docker.io], defaultCacheDuration: 1m}]}`)))

	for server, principal := range map[string]func(secret string) string{
		ecr: aws.Principal, "https://" + ecr + "/v2/\n": aws.Principal, "us-docker.pkg.dev/project/app": google.Principal, "acme.azurecr.io": azure.Principal,
		"https://index.docker.io/v1/": func(secret string) string { return secret },
	} {
		stdout, stderr, _ := call(t, "get", server)
		var login credentials.Credentials
		if json.Unmarshal([]byte(stdout), &login) != nil || login.Username == "" || principal(login.Secret) == "" || stderr != "" {
			t.Fatalf("%s gives:\n%s%s", server, stdout, stderr)
		}
		_ = filepath.WalkDir(os.Getenv("HOME"), func(path string, _ fs.DirEntry, _ error) error {
			if text, _ := os.ReadFile(path); len(login.Secret) > 1 && strings.Contains(string(text), login.Secret) {
				t.Errorf("the token is in %s", path)
			}
			return nil
		})
	}
}

func TestNoPublicPullBreaks(t *testing.T) {
	n := newNetwork(t)
	aws, google := n.EKS(keychaintest.EKSOptions{}), n.GKE()
	google.Metadata.SetFault(keychaintest.Fault{Hang: true})
	aws.STS.SetFault(keychaintest.Fault{Status: 403, Body: "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"})
	n.WriteFile(".docker/config.json", []byte(`{"credsStore": "ctxchain", "auths": {"reg.example": {"username": "u", "password": "p"}}}`))
	n.Setenv("CTXCHAIN_TIMEOUT", "3s")
	for server, cause := range map[string]string{"reg.example": "", "https://index.docker.io/v1/": "", "not a host": "", "gcr.io": "ProviderTimeout: gcp", "public.ecr.aws": "ProviderDenied: ecr"} {
		if stdout, stderr, _ := call(t, "get", server); stdout != notFound || !strings.Contains(stderr, cause) || (cause == "" && stderr != "") {
			t.Errorf("%s gives:\n%s%s\nwant no login, and the cause %q", server, stdout, stderr, cause)
		}
	}
	if stdout, _, ok := call(t, "get", ecr); ok || !strings.Contains(stdout, "ProviderDenied") {
		t.Errorf("a private ECR registry gives: %s", stdout)
	}
	if stdout, _, _ := call(t, "get", "111122223333.dkr.ecr.cn-north-1.amazonaws.com.cn"); !strings.Contains(stdout, "PartitionMismatch") || strings.Contains(stdout, "Options") {
		t.Errorf("a registry in another partition gives: %s", stdout)
	}

	n.Setenv("CTXCHAIN_TIMEOUT", "soon")
	n.Setenv("CTXCHAIN_IMAGE_CREDENTIAL_PROVIDER_CONFIG", "missing.yaml")
	if stdout, stderr, _ := call(t, "get", "reg.example"); stdout != notFound || strings.Count(stderr, "\n") != 2 {
		t.Errorf("with two bad settings it gives:\n%s%s", stdout, stderr)
	}
}

func TestItKeepsNothing(t *testing.T) {
	newNetwork(t)
	stdout, _, ok := call(t, "store", `{"ServerURL": "reg.example", "Username": "u", "Secret": "`+keychaintest.SecretMark+`"}`)
	if ok || !strings.Contains(stdout, "keeps nothing") || strings.Contains(stdout, keychaintest.SecretMark) {
		t.Errorf("store gives: %s", stdout)
	}
	if stdout, _, _ := call(t, "list", ""); stdout != "{}\n" {
		t.Errorf("list gives: %s", stdout)
	}
	if stdout, _, ok := call(t, "erase", "reg.example"); !ok {
		t.Errorf("erase gives: %s", stdout)
	}
}
