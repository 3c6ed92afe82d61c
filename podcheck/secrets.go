package podcheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/ctxchain/ctxchain/internal/kubename"
	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/providers/cluster"
)

const (
	// maxSecrets is how many secrets are read for one pod, and how many logins are tried for one image.
	maxSecrets = 100
	// maxKeys is how many keys one pod's secrets may have together.
	maxKeys = 20_000
)

// A secret is a pull secret as the kubelet reads it.
type secret struct {
	name    string
	object  cluster.Secret
	missing bool
	logins  []node.Login
	broken  error
}

// A keyring holds the logins that the kubelet has for a pod.
type keyring struct {
	secrets []secret
	ofNode  []node.Login
	matched []node.Login // those that the kubelet tries for the image, in its order
	// unread is why it may lack some, and what names the object.
	unread error
	what   string
}

func (k keyring) ofPod() (logins []node.Login) {
	for _, s := range k.secrets {
		logins = append(logins, s.logins...)
	}
	return logins
}

func (k keyring) passwords() (passwords []string) {
	for _, login := range slices.Concat(k.ofPod(), k.ofNode) {
		passwords = append(passwords, login.Config.Password)
	}
	return passwords
}

func (u *use) accountName() string {
	return cmp.Or(u.pod.Spec.ServiceAccountName, u.pod.Spec.DeprecatedServiceAccount, "default")
}

// listed returns the names of the secrets that the pod itself lists.
func (u *use) listed() (names []string) {
	for _, reference := range u.pod.Spec.ImagePullSecrets {
		names = append(names, reference.Name)
	}
	return names
}

// readKeyring reads the pod's secrets. The API server gives a new pod those of its ServiceAccount only if it lists none.
func (u *use) readKeyring(ctx context.Context) keyring {
	names := u.listed()
	if !u.exists && names == nil {
		account, err := u.ServiceAccount(ctx, u.pod.Namespace, u.accountName())
		if err != nil && !errors.Is(err, cluster.ErrNotFound) {
			return keyring{unread: err, what: "serviceaccount " + u.pod.Namespace + "/" + u.accountName()}
		}
		names = account.PullSecrets
	}
	return u.keyringOf(ctx, names)
}

func (u *use) keyringOf(ctx context.Context, names []string) (k keyring) {
	k.ofNode = u.nodeLogins
	keys := 0
	for _, name := range validNames(names) {
		if ctx.Err() != nil {
			return keyring{unread: ctx.Err(), what: u.sourceOf(name)}
		}
		s, err := u.readSecret(ctx, u.pod.Namespace, name)
		if err != nil && k.unread == nil {
			k.unread, k.what = err, u.sourceOf(name)
		}
		k.secrets, keys = append(k.secrets, s), keys+len(s.logins)
		if len(k.secrets) > maxSecrets || keys > maxKeys {
			return keyring{unread: errors.New("they are past the limit of 100 secrets or 20,000 keys"), what: "the pod's secrets"}
		}
	}
	k.matched = slices.Concat(node.Lookup(k.ofPod(), u.name.Name()), node.Lookup(k.ofNode, u.name.Name()))
	if len(k.matched) > maxSecrets {
		return keyring{unread: errors.New("more than the limit of 100 logins match the image"), what: "the pod's secrets"}
	}
	return k
}

// validNames drops repeats, and what no secret can be called. The API server lets a tenant write any text there.
func validNames(names []string) (valid []string) {
	for _, name := range names {
		if kubename.Valid(name) && len(valid) <= maxSecrets && !slices.Contains(valid, name) {
			valid = append(valid, name)
		}
	}
	return valid
}

func (u *use) sourceOf(name string) string { return secretSource(u.pod.Namespace, name) }

func secretSource(namespace, name string) string { return fmt.Sprintf("secret %s/%s", namespace, name) }

func (r *run) readSecret(ctx context.Context, namespace, name string) (secret, error) {
	return r.secrets.get(objectKey{namespace, name}, func() (secret, error) {
		object, err := r.fetchSecret(ctx, namespace, name)
		s := secret{name: name, object: object, missing: errors.Is(err, cluster.ErrNotFound)}
		if s.missing {
			return s, nil
		}
		legacy := object.Type == string(corev1.SecretTypeDockercfg)
		data := object.Data[corev1.DockerConfigJsonKey]
		if legacy {
			data = object.Data[corev1.DockerConfigKey]
		}
		if s.isForPulls() && len(data) > 0 {
			s.logins, s.broken = node.ParseLogins(secretSource(namespace, name), data, legacy)
		}
		return s, err
	})
}

func (s secret) isForPulls() bool {
	return s.object.Type == string(corev1.SecretTypeDockerConfigJson) || s.object.Type == string(corev1.SecretTypeDockercfg)
}

func (r *run) fetchSecret(ctx context.Context, namespace, name string) (cluster.Secret, error) {
	for _, s := range slices.Backward(r.req.Secrets) {
		if s.Namespace == namespace && s.Name == name {
			data := map[string][]byte{}
			maps.Copy(data, s.Data)
			for key, text := range s.StringData {
				data[key] = []byte(text)
			}
			return cluster.Secret{Type: string(s.Type), Data: data}, nil
		}
	}
	if r.reader == nil {
		return cluster.Secret{}, cluster.ErrNotFound
	}
	ctx, cancel := r.withTimeout(ctx)
	defer cancel()
	return r.reader.Secret(ctx, namespace, name)
}

// Secret and ServiceAccount make a run a cluster.Reader, of the request's objects and then the cluster's.
func (r *run) Secret(ctx context.Context, namespace, name string) (cluster.Secret, error) {
	s, err := r.readSecret(ctx, namespace, name)
	if s.missing {
		err = cluster.ErrNotFound
	}
	return s.object, err
}

func (r *run) ServiceAccount(ctx context.Context, namespace, name string) (cluster.ServiceAccount, error) {
	return r.accounts.get(objectKey{namespace, name}, func() (account cluster.ServiceAccount, _ error) {
		for _, a := range slices.Backward(r.req.ServiceAccounts) {
			if a.Namespace == namespace && a.Name == name {
				for _, reference := range a.ImagePullSecrets {
					account.PullSecrets = append(account.PullSecrets, reference.Name)
				}
				return account, nil
			}
		}
		if r.reader == nil {
			return account, cluster.ErrNotFound
		}
		ctx, cancel := r.withTimeout(ctx)
		defer cancel()
		return r.reader.ServiceAccount(ctx, namespace, name)
	})
}
