package rig

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/cluster"
)

// A Cluster is keychaintest's, with a hook for each request. Objects are named
// "namespace/name". The zero value is empty.
type Cluster struct {
	Reads, Tokens atomic.Int64
	// Before, if set, is called for each request ("secret a/x", "serviceaccount a/x",
	// "token a/x"). Its error is the request's.
	Before func(ctx context.Context, request string) error

	fake keychaintest.Cluster
}

// SetSecret stores a secret of type kubernetes.io/dockerconfigjson.
func (c *Cluster) SetSecret(name, config string) {
	c.SetTypedSecret(name, "kubernetes.io/dockerconfigjson", ".dockerconfigjson", config)
}

// SetTypedSecret stores a secret with one key.
func (c *Cluster) SetTypedSecret(name, kind, key, value string) {
	namespace, name, _ := strings.Cut(name, "/")
	c.fake.SetSecret(namespace, name, cluster.Secret{Type: kind, Data: map[string][]byte{key: []byte(value)}})
}

// DeleteSecret removes a secret.
func (c *Cluster) DeleteSecret(name string) {
	namespace, name, _ := strings.Cut(name, "/")
	c.fake.DeleteSecret(namespace, name)
}

// SetAccount stores a ServiceAccount.
func (c *Cluster) SetAccount(name string, account cluster.ServiceAccount) {
	account.Namespace, account.Name, _ = strings.Cut(name, "/")
	c.fake.SetServiceAccount(account)
}

// Annotate stores a ServiceAccount with keys and values, which alternate.
func (c *Cluster) Annotate(name string, pairs ...string) {
	annotations := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		annotations[pairs[i]] = pairs[i+1]
	}
	c.SetAccount(name, cluster.ServiceAccount{UID: "uid of " + name, Annotations: annotations})
}

func (c *Cluster) admit(ctx context.Context, count *atomic.Int64, request string) error {
	count.Add(1)
	if c.Before != nil {
		return c.Before(ctx, request)
	}
	return nil
}

// Secret implements cluster.Reader.
func (c *Cluster) Secret(ctx context.Context, namespace, name string) (cluster.Secret, error) {
	if err := c.admit(ctx, &c.Reads, "secret "+namespace+"/"+name); err != nil {
		return cluster.Secret{}, err
	}
	return c.fake.Secret(ctx, namespace, name)
}

// ServiceAccount implements cluster.Reader.
func (c *Cluster) ServiceAccount(ctx context.Context, namespace, name string) (cluster.ServiceAccount, error) {
	if err := c.admit(ctx, &c.Reads, "serviceaccount "+namespace+"/"+name); err != nil {
		return cluster.ServiceAccount{}, err
	}
	return c.fake.ServiceAccount(ctx, namespace, name)
}

// RequestToken implements cluster.TokenRequester.
func (c *Cluster) RequestToken(ctx context.Context, account cluster.ServiceAccount, audience string) (cluster.Token, error) {
	if err := c.admit(ctx, &c.Tokens, "token "+account.Namespace+"/"+account.Name); err != nil {
		return cluster.Token{}, err
	}
	return c.fake.RequestToken(ctx, account, audience)
}
