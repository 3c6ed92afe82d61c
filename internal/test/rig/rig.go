// Package rig is what this module's tests share: a chain and a resolver on a
// fake network, a fake cluster, and checks. Only tests import it.
package rig

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
)

// Network returns an isolated network that lasts as long as the test.
func Network(t testing.TB) *keychaintest.Network {
	n := keychaintest.NewNetwork()
	t.Cleanup(n.Close)
	n.Isolate()
	return n
}

// Chain returns a chain that lasts as long as the test.
func Chain(t testing.TB, opts keychain.Options, providers ...keychain.Provider) *keychain.Chain {
	chain := keychain.New(opts, providers...)
	t.Cleanup(func() { NoError(t, chain.Close()) })
	return chain
}

// Start returns a chain, and a resolver on the network.
func Start(t testing.TB, n *keychaintest.Network, opts keychain.Options, providers ...keychain.Provider) (*keychain.Chain, *resolve.Resolver) {
	chain := Chain(t, opts, providers...)
	return chain, resolve.New(chain, resolve.Options{Transport: n.Transport()})
}

// Within returns a context that ends after d.
func Within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// Repo parses a repository's name.
func Repo(repository string) name.Repository {
	repo, err := name.NewRepository(repository)
	if err != nil {
		panic(err)
	}
	return repo
}

// Request is the process's request for a repository.
func Request(repository string) keychain.Request { return keychain.Request{Target: Repo(repository)} }

// Logins returns what the chain has for a repository, each as "user:password" or "token:value", and Try's error.
func Logins(t testing.TB, chain *keychain.Chain, repository string) (logins []string, err error) {
	err = chain.Try(Within(t, time.Minute), Repo(repository), func(_ context.Context, c keychain.Credential) error {
		if !c.Anonymous() {
			logins = append(logins, describe(c.Config))
		}
		return keychain.Refused(errors.New("401"))
	})
	return logins, err
}

func describe(c *authn.AuthConfig) string {
	switch {
	case c.IdentityToken != "":
		return "identitytoken:" + c.IdentityToken
	case c.RegistryToken != "":
		return "registrytoken:" + c.RegistryToken
	}
	return c.Username + ":" + c.Password
}

// Auths returns a Docker config of keys and "user:password" logins, which alternate.
func Auths(pairs ...string) string {
	var entries []string
	for i := 0; i < len(pairs); i += 2 {
		entries = append(entries, fmt.Sprintf(`%q: {"auth": %q}`, pairs[i], base64.StdEncoding.EncodeToString([]byte(pairs[i+1]))))
	}
	return `{"auths": {` + strings.Join(entries, ", ") + `}}`
}

// Script puts a shell script on the network's PATH, and returns its path.
func Script(t testing.TB, n *keychaintest.Network, name, body string) string {
	if runtime.GOOS == "windows" {
		t.Skip("it needs a POSIX shell")
	}
	return n.WriteFile("bin/"+name, []byte("#!/bin/sh\nPATH=/usr/bin:/bin\n"+body+"\n"))
}

// Resolves checks the digest of an image.
func Resolves(t testing.TB, r *resolve.Resolver, image, digest string) resolve.Image {
	t.Helper()
	got, err := r.Digest(t.Context(), image)
	NoError(t, err)
	Equal(t, "the digest", got.Digest, digest)
	return got
}

// Fails checks the error of an image.
func Fails(t testing.TB, r *resolve.Resolver, image string, reason keychain.Reason, texts ...string) keychain.Error {
	t.Helper()
	_, err := r.Digest(t.Context(), image)
	return Error(t, err, reason, texts...)
}

// Error checks an error's Reason and text, and that no fake's secret is in it or in its causes.
func Error(t testing.TB, err error, reason keychain.Reason, texts ...string) keychain.Error {
	t.Helper()
	e, ok := errs.AsType[*keychain.Error](err)
	if !ok || e.Reason != reason {
		t.Fatalf("error = %v\nwant %s", err, reason)
	}
	Contains(t, err.Error(), texts...)
	if all := fmt.Sprintf("%v %+v", err, e.Err); strings.Contains(all, keychaintest.SecretMark) {
		t.Fatalf("a secret is in %s", all)
	}
	return *e
}

// Contains checks that each of the parts is in text.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}

// NoError fails the test for an error.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal compares with cmp.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// Eventually polls until check returns nil. Its limit only keeps a broken test from hanging.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	for end := time.Now().Add(90 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(end) {
			t.Fatal(err)
		}
	}
}

// Until is Eventually for a condition.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	Eventually(t, func() error {
		if holds() {
			return nil
		}
		return errors.New("still waiting until " + what)
	})
}
