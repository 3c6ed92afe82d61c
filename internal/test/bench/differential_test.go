package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	theirs "github.com/google/go-containerregistry/pkg/authn/k8schain"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"pgregory.net/rapid"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/k8schain"
)

// A program written for k8schain compiles with our import path only if these are equal.
var (
	_ = []func(context.Context, kubernetes.Interface, k8schain.Options) (authn.Keychain, error){k8schain.New}
	_ = []func(context.Context, k8schain.Options) (authn.Keychain, error){k8schain.NewInCluster}
	_ = []func(context.Context) (authn.Keychain, error){k8schain.NewNoClient, theirs.NewNoClient}
	_ = []func(context.Context, []corev1.Secret) (authn.Keychain, error){k8schain.NewFromPullSecrets, theirs.NewFromPullSecrets}
)

func oneOf(values ...string) *rapid.Generator[string] { return rapid.SampledFrom(values) }

// No cloud's host is among these, so neither library asks one.
var (
	keyHosts    = oneOf("r.test", "r.test", "r.test", "R.test", "r.test:443", "r.test:5000", "a.r.test", "*.r.test", "*.test", "r.*", "docker.io", "index.docker.io", "*.docker.io")
	keyPaths    = oneOf("", "", "", "/", "/v1/", "/v2/", "/team", "/team/", "/te", "/team/app", "/v2/team", "/library")
	imageHosts  = oneOf("r.test", "r.test", "r.test", "r.test:443", "r.test:5000", "a.r.test", "docker.io")
	imagePaths  = oneOf("/team/app", "/team-b/app", "/team", "/library/nginx")
	secretNames = rapid.SliceOfN(oneOf("s0", "s1", "s2", "s3", "missing"), 0, 4)
)

// An entry's user name is unique, so a credential tells which entry it is from.
type entry struct {
	secret, key string
}

// place is the key's host and path, as k8schain indexes them.
func (e entry) place() [2]string {
	host, path, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(e.key, "https://"), "http://"), "/")
	return [2]string{host, strings.TrimPrefix(strings.TrimPrefix(path, "v1/"), "v2/")}
}

func drawSecret(t *rapid.T, namespace, name string, entries map[string]entry) *corev1.Secret {
	auths := map[string]map[string]string{}
	for range rapid.IntRange(0, 4).Draw(t, "entries") {
		key := oneOf("", "", "https://", "http://").Draw(t, "scheme") + keyHosts.Draw(t, "host") + keyPaths.Draw(t, "path")
		user, password := fmt.Sprint("user", len(entries)), oneOf("pw", "a:b", "pw\n", "pä").Draw(t, "password")
		entries[user] = entry{namespace + "/" + name, key}
		login := []byte(user + ":" + password)
		auths[key] = rapid.SampledFrom([]map[string]string{
			{"username": user, "password": password},
			{"auth": base64.StdEncoding.EncodeToString(login)},
			{"auth": base64.RawStdEncoding.EncodeToString(login), "username": "overridden", "password": "too"},
			{"username": user, "identitytoken": "refresh"},
			{"username": user, "password": password, "registrytoken": "bearer"},
			{},
		}).Draw(t, "fields")
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string][]byte{
		corev1.DockerConfigKey: must(json.Marshal(auths)), corev1.DockerConfigJsonKey: must(json.Marshal(map[string]any{"auths": auths})),
	}}
	secret.Type = rapid.SampledFrom([]corev1.SecretType{corev1.SecretTypeDockerConfigJson, corev1.SecretTypeDockercfg, corev1.SecretTypeDockerConfigJson, corev1.SecretTypeOpaque}).Draw(t, "type")
	return secret
}

func drawAccount(t *rapid.T, namespace, name string) *corev1.ServiceAccount {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	for _, name := range secretNames.Draw(t, "imagePullSecrets") {
		account.ImagePullSecrets = append(account.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	for _, name := range secretNames.Draw(t, "secrets") {
		account.Secrets = append(account.Secrets, corev1.ObjectReference{Name: name})
	}
	return account
}

func loginOf(kc authn.Keychain, repo string) authn.AuthConfig {
	return *must(must(kc.Resolve(rig.Repo(repo))).Authorization())
}

// difference names the entry of docs/migration.md by which we may prefer ourPick to theirPick, or "".
func difference(t *rapid.T, repo string, ourPick, theirPick entry) string {
	_, repoPath, _ := strings.Cut(rig.Repo(repo).String(), "/")
	alone := must(theirs.NewFromPullSecrets(t.Context(), []corev1.Secret{{
		Type: corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(rig.Auths(ourPick.key, "u:p"))},
	}}))
	switch path := strings.TrimSuffix(theirPick.place()[1], "/"); {
	case loginOf(alone, repo).Username == "":
		return "a spelling that k8schain misses"
	case path != "" && !strings.HasPrefix(repoPath+"/", path+"/"):
		return "a raw prefix comes last"
	case ourPick.secret == theirPick.secret && ourPick.place() == theirPick.place():
		return "one key spelt twice in a secret"
	}
	return ""
}

func TestSameCredentialAsK8schain(t *testing.T) {
	rig.Network(t) // hides this machine's Docker config
	outcomes := map[string]int{}
	for range 20 {
		rapid.Check(t, func(t *rapid.T) { compare(t, outcomes) })
	}
	t.Log(outcomes)
	if outcomes["the same"] < 100 {
		t.Error("too few cases had a credential to compare")
	}
}

func compare(t *rapid.T, outcomes map[string]int) {
	opt := k8schain.Options{
		Namespace: oneOf("", "default", "b").Draw(t, "namespace"), ServiceAccountName: oneOf("", "app", "missing", k8schain.NoServiceAccount).Draw(t, "account"),
		ImagePullSecrets: secretNames.Draw(t, "names"), UseMountSecrets: rapid.Bool().Draw(t, "mount"), IgnorePullSecrets: rapid.IntRange(0, 4).Draw(t, "ignore") == 4,
	}
	theirOpt := theirs.Options{Namespace: opt.Namespace, ServiceAccountName: opt.ServiceAccountName, ImagePullSecrets: opt.ImagePullSecrets, UseMountSecrets: opt.UseMountSecrets}
	entries := map[string]entry{}
	var objects, theirObjects []runtime.Object
	for _, namespace := range []string{"default", "b"} {
		for i := range 4 {
			secret := drawSecret(t, namespace, fmt.Sprint("s", i), entries)
			objects, theirObjects = append(objects, secret), append(theirObjects, secret)
		}
		for _, name := range []string{"default", "app"} {
			account := drawAccount(t, namespace, name)
			objects = append(objects, account.DeepCopy())
			if opt.IgnorePullSecrets { // which this release of k8schain lacks, so it is shown no pull secrets instead
				account.ImagePullSecrets, theirOpt.ImagePullSecrets = nil, nil
			}
			theirObjects = append(theirObjects, account)
		}
	}
	ourChain := must(k8schain.New(t.Context(), fake.NewSimpleClientset(objects...), opt))
	theirChain := must(theirs.New(t.Context(), fake.NewSimpleClientset(theirObjects...), theirOpt))

	for range 5 {
		repo := imageHosts.Draw(t, "image host") + imagePaths.Draw(t, "image path")
		got, want := loginOf(ourChain, repo), loginOf(theirChain, repo)
		outcome := "the same"
		switch {
		case want == authn.AuthConfig{}:
			outcome = "k8schain has none"
		case got.Username == "":
			t.Fatalf("for %s we have nothing, and k8schain has %+v", repo, entries[want.Username])
		case got != want:
			if outcome = difference(t, repo, entries[got.Username], entries[want.Username]); outcome == "" || got.Username == want.Username {
				t.Fatalf("for %s we give %+v from %+v, and k8schain %+v from %+v", repo, got, entries[got.Username], want, entries[want.Username])
			}
			var ours []authn.AuthConfig
			_ = k8schain.ChainOf(ourChain).Try(t.Context(), rig.Repo(repo), func(_ context.Context, c keychain.Credential) error {
				ours = append(ours, *c.Config)
				return keychain.Refused(errors.New("401"))
			})
			if !slices.Contains(ours, want) {
				t.Fatalf("for %s we would never try %+v", repo, entries[want.Username])
			}
		}
		outcomes[outcome]++
	}
}
