package e2e

import (
	"path/filepath"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/ecr"
	"github.com/ctxchain/ctxchain/providers/kubeletplugin"
	"github.com/ctxchain/ctxchain/resolve"
)

func TestMoto(t *testing.T) {
	const repo = "123456789012.dkr.ecr.eu-west-1.amazonaws.com/app"
	n, moto := isolated(t), freeAddress(t)
	for variable, value := range map[string]string{
		"AWS_ENDPOINT_URL_ECR": "http://" + moto, "AWS_ENDPOINT_URL_STS": "http://" + moto, "AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "eu-west-1",
	} {
		n.Setenv(variable, value)
	}
	serve(t, filepath.Join(tools, "moto/bin/moto_server"), "-H", "127.0.0.1", "-p", portOf(moto))
	awaitHTTP(t, "http://"+moto+"/moto-api/data.json")
	// moto's password is the caller's account, which shows the identity that was used.
	wantAccount := func(t *testing.T, account string, providers ...keychain.Provider) {
		logins, err := rig.Logins(t, rig.Chain(t, keychain.Options{}, providers...), repo)
		rig.Equal(t, "logins ("+err.Error()+")", logins, []string{"AWS:" + account + "-auth-token"})
	}

	t.Run("static keys", func(t *testing.T) {
		t.Setenv("AWS_ACCESS_KEY_ID", "test")
		t.Setenv("AWS_SECRET_ACCESS_KEY", "test")
		wantAccount(t, "123456789012", ecr.New(ecr.Options{}))
	})
	t.Run("IRSA, on to a real registry", func(t *testing.T) {
		t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::111122223333:role/puller")
		t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", n.WriteFile("token", []byte("anything")))
		wantAccount(t, "111122223333", ecr.New(ecr.Options{}))

		registry := startDistribution(t, n, htpasswdAuth(t, n))
		chain := rig.Chain(t, keychain.Options{}, ecr.New(ecr.Options{Hosts: map[string]string{registry.address: "eu-west-1"}}))
		rig.Resolves(t, resolve.New(chain, resolve.Options{}), registry.address+"/app:v1", registry.push(t, "app:v1"))
	})

	const config = `apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:
  - name: ecr-credential-provider
    apiVersion: credentialprovider.kubelet.k8s.io/v1
    matchImages: ["*.dkr.ecr.*.amazonaws.com"]
    defaultCacheDuration: 12h
`
	load := func(t *testing.T, more string, cluster *rig.Cluster) []keychain.Provider {
		plugins, err := kubeletplugin.Load(kubeletplugin.Options{Config: n.WriteFile("plugins.yaml", []byte(config+more)), BinDir: filepath.Join(tools, "bin"), Cluster: cluster})
		rig.NoError(t, err)
		return plugins
	}
	t.Run("the kubelet's plugin", func(t *testing.T) {
		wantAccount(t, "123456789012", load(t, "    env: [{name: AWS_ACCESS_KEY_ID, value: test}, {name: AWS_SECRET_ACCESS_KEY, value: test}]\n", nil)...)
	})
	t.Run("the kubelet's plugin, with a ServiceAccount's token", func(t *testing.T) {
		cluster := new(rig.Cluster)
		cluster.Annotate("a/default", "eks.amazonaws.com/ecr-role-arn", "arn:aws:iam::444455556666:role/a")
		plugins := load(t, `    tokenAttributes: {serviceAccountTokenAudience: sts.amazonaws.com, cacheType: ServiceAccount, requireServiceAccount: true,
      requiredServiceAccountAnnotationKeys: [eks.amazonaws.com/ecr-role-arn]}`, cluster)
		logins, err := rig.Logins(t, rig.Chain(t, keychain.Options{}, plugins...).For(keychain.Workload{Namespace: "a"}), repo)
		rig.Equal(t, "logins ("+err.Error()+")", logins, []string{"AWS:444455556666-auth-token"})
	})
}
