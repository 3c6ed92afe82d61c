package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
	"github.com/ctxchain/ctxchain/resolve"
)

// An apiServer is the real one, with an administrator, and a controller that may do nothing yet.
type apiServer struct {
	admin, controller *kubernetes.Clientset
	url, caFile       string
}

func startAPIServer(t *testing.T, n *keychaintest.Network) apiServer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	rig.NoError(t, err)
	keyFile := n.WriteFile("sa.key", pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	etcd, peers, api, certs := "http://"+freeAddress(t), "http://"+freeAddress(t), freeAddress(t), t.TempDir()
	serve(t, filepath.Join(tools, "k8s/bin/etcd"), "--data-dir=data", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers)
	serve(t, filepath.Join(tools, "k8s/bin/kube-apiserver"), "--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--secure-port="+portOf(api), "--endpoint-reconciler-type=none", "--cert-dir="+certs, "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24",
		"--token-auth-file="+n.WriteFile("tokens.csv", []byte("admin,admin,1,system:masters\ncontroller,controller,2\n")),
		"--service-account-issuer=https://issuer.test", "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile)

	as := func(user string) (*kubernetes.Clientset, error) {
		return kubernetes.NewForConfig(&rest.Config{Host: "https://" + api, BearerToken: user, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(certs, "apiserver.crt")}})
	}
	awaitHTTP(t, "http://"+api) // it listens only once its certificate is written
	s := apiServer{url: "https://" + api, caFile: filepath.Join(certs, "apiserver.crt")}
	s.admin, err = as("admin")
	rig.NoError(t, err)
	s.controller, err = as("controller")
	rig.NoError(t, err)
	rig.Eventually(t, func() error { return s.admin.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() })
	return s
}

func made[T any](t *testing.T) func(T, error) {
	return func(_ T, err error) {
		t.Helper()
		rig.NoError(t, err)
	}
}

// addAccount makes a namespace with the ServiceAccount "app".
func (s apiServer) addAccount(t *testing.T, namespace string, account corev1.ServiceAccount) keychain.Workload {
	account.Name = "app"
	made[*corev1.Namespace](t)(s.admin.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{}))
	made[*corev1.ServiceAccount](t)(s.admin.CoreV1().ServiceAccounts(namespace).Create(t.Context(), &account, metav1.CreateOptions{}))
	return keychain.Workload{Namespace: namespace, ServiceAccount: "app"}
}

// allow gives the controller one verb on one resource in a namespace, and waits until that holds.
func (s apiServer) allow(t *testing.T, namespace, verb, resource, subresource string) {
	meta := metav1.ObjectMeta{Name: verb + resource}
	made[*rbacv1.Role](t)(s.admin.RbacV1().Roles(namespace).Create(t.Context(), &rbacv1.Role{
		ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Verbs: []string{verb}, Resources: []string{filepath.Join(resource, subresource)}}},
	}, metav1.CreateOptions{}))
	made[*rbacv1.RoleBinding](t)(s.admin.RbacV1().RoleBindings(namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "controller"}},
	}, metav1.CreateOptions{}))
	rig.Until(t, "RBAC allows it", func() bool {
		review, err := s.admin.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "controller", ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Resource: resource, Subresource: subresource},
		}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed
	})
}

func resolvesSoon(t *testing.T, resolver *resolve.Resolver, image, digest string) {
	t.Helper()
	rig.Eventually(t, func() error {
		_, err := resolver.Digest(t.Context(), image)
		return err
	})
	rig.Resolves(t, resolver, image, digest)
}

func TestOnKubernetes(t *testing.T) {
	n := isolated(t)
	api := startAPIServer(t, n)
	t.Run("a ServiceAccount's pull secret", func(t *testing.T) { pullSecret(t, n, api) })
	t.Run("doctor", func(t *testing.T) { doctor(t, n, api) })
	t.Run("each ServiceAccount's own cloud identity", func(t *testing.T) { workloadIdentity(t, n, api) })
}

func pullSecret(t *testing.T, n *keychaintest.Network, api apiServer) {
	registry := startDistribution(t, n, htpasswdAuth(t, n))
	image, digest := registry.address+"/team/app:v1", registry.push(t, "team/app:v1")
	workload := api.addAccount(t, "team", corev1.ServiceAccount{ImagePullSecrets: []corev1.LocalObjectReference{{Name: "regcred"}}})
	secretOf := func(login string) *corev1.Secret {
		return &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "regcred"}, Type: corev1.SecretTypeDockerConfigJson,
			StringData: map[string]string{corev1.DockerConfigJsonKey: rig.Auths(registry.address, login)},
		}
	}
	secrets := api.admin.CoreV1().Secrets("team")
	made[*corev1.Secret](t)(secrets.Create(t.Context(), secretOf(loginOf("reader")), metav1.CreateOptions{}))
	chain := rig.Chain(t, keychain.Options{}, providers.Default(providers.Options{Cluster: clientgo.New(api.controller)})...)
	resolver := resolve.New(chain, resolve.Options{PlainHTTP: []string{registry.address}}).For(workload)

	api.allow(t, "team", "get", "serviceaccounts", "")
	rig.Fails(t, resolver, image, keychain.InvalidConfig, "secret team/regcred is forbidden", `"get" on "secrets"`)
	api.allow(t, "team", "get", "secrets", "")
	resolvesSoon(t, resolver, image, digest)

	held, err := chain.For(workload).Resolve(rig.Repo(registry.address + "/team/app"))
	rig.NoError(t, err)
	made[*corev1.Secret](t)(secrets.Update(t.Context(), secretOf("reader:revoked"), metav1.UpdateOptions{}))
	rig.Until(t, "the bad password is seen", func() bool {
		_, err := resolver.Digest(t.Context(), image)
		return keychain.ReasonOf(err) == keychain.Unauthorized
	})
	made[*corev1.Secret](t)(secrets.Update(t.Context(), secretOf(loginOf("rotated")), metav1.UpdateOptions{}))
	resolvesSoon(t, resolver, image, digest)
	login, err := held.Authorization()
	rig.NoError(t, err)
	rig.Equal(t, "the user of an Authenticator from before", login.Username, "rotated")
}

func workloadIdentity(t *testing.T, n *keychaintest.Network, api apiServer) {
	aws, google, azure := n.EKS(keychaintest.EKSOptions{}), n.GKE(), n.AKS(keychaintest.AKSOptions{})
	hosts := []string{"111122223333.dkr.ecr.us-west-2.amazonaws.com", "us-docker.pkg.dev", "acme.azurecr.io"}
	registries := []*keychaintest.Registry{aws.Registry(hosts[0]), google.Registry(hosts[1]), azure.Registry(hosts[2])}
	chain, root := rig.Start(t, n, keychain.Options{IsolateWorkloads: true}, providers.Default(providers.Options{
		Cluster: clientgo.New(api.controller), WorkloadIdentity: true, Transport: n.Transport(), MetadataTransport: n.Transport(),
	})...)

	resolvers, digests := map[string]*resolve.Resolver{}, map[string]string{}
	for _, team := range []string{"a", "b"} {
		subject := keychaintest.ServiceAccountSubject(team, "app")
		role, email, client := "arn:aws:iam::111122223333:role/"+team, team+"@project.iam.gserviceaccount.com", "client-"+team
		aws.Trust(role, subject, "sts.amazonaws.com")
		google.Trust(email, subject)
		azure.Trust(client, subject, "api://AzureADTokenExchange")
		for i, principal := range []string{role, email, client} {
			registries[i].Allow(principal, team+"/app", keychaintest.CanPull)
			digests[fmt.Sprintf("%s/%s/app:v1", hosts[i], team)] = registries[i].Push(team + "/app:v1")
		}
		resolvers[team] = root.For(api.addAccount(t, team, corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
			"eks.amazonaws.com/role-arn": role, "iam.gke.io/gcp-service-account": email,
			"azure.workload.identity/client-id": client, "azure.workload.identity/tenant-id": azure.TenantID,
		}}}))
		api.allow(t, team, "get", "serviceaccounts", "")
		rig.Fails(t, resolvers[team], hosts[0]+"/"+team+"/app:v1", keychain.ProviderDenied, `"create" on "serviceaccounts/token" in namespace `+team)
		api.allow(t, team, "create", "serviceaccounts", "token")
	}
	for _, host := range hosts {
		for team, other := range map[string]string{"a": "b", "b": "a"} {
			own := host + "/" + team + "/app:v1"
			resolvesSoon(t, resolvers[team], own, digests[own])
			rig.Fails(t, resolvers[team], host+"/"+other+"/app:v1", keychain.Unauthorized, "of serviceaccount "+team+"/app: refused")
		}
	}
	rig.Equal(t, "the controller is degraded", chain.Status().Degraded(), false)

	made[*corev1.ServiceAccount](t)(api.admin.CoreV1().ServiceAccounts("a").Update(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "app"}}, metav1.UpdateOptions{}))
	for _, host := range hosts {
		rig.Until(t, "the removed annotation takes effect", func() bool {
			_, err := resolvers["a"].Digest(t.Context(), host+"/a/app:v1")
			return keychain.ReasonOf(err) == keychain.Unauthorized
		})
	}
}
