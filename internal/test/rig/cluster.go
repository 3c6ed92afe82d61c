package rig

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/cluster"
)

// A Cluster is a cluster.Reader and cluster.TokenRequester in memory. Objects are
// named "namespace/name". The zero value is empty.
type Cluster struct {
	Reads, Tokens atomic.Int64
	// Before, if set, is called for each request ("secret a/x", "serviceaccount a/x",
	// "token a/x"). Its error is the request's.
	Before func(ctx context.Context, request string) error

	secrets, accounts sync.Map
}

// SetSecret stores a secret of type kubernetes.io/dockerconfigjson.
func (c *Cluster) SetSecret(name, config string) {
	c.SetTypedSecret(name, "kubernetes.io/dockerconfigjson", ".dockerconfigjson", config)
}

// SetTypedSecret stores a secret with one key.
func (c *Cluster) SetTypedSecret(name, kind, key, value string) {
	c.secrets.Store(name, cluster.Secret{Type: kind, Data: map[string][]byte{key: []byte(value)}})
}

// DeleteSecret removes a secret.
func (c *Cluster) DeleteSecret(name string) { c.secrets.Delete(name) }

// SetAccount stores a ServiceAccount.
func (c *Cluster) SetAccount(name string, account cluster.ServiceAccount) {
	c.accounts.Store(name, account)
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

func read[T any](ctx context.Context, c *Cluster, objects *sync.Map, kind, name string) (object T, err error) {
	if err := c.admit(ctx, &c.Reads, kind+" "+name); err != nil {
		return object, err
	}
	found, ok := objects.Load(name)
	if !ok {
		return object, cluster.ErrNotFound
	}
	return found.(T), nil
}

// Secret implements cluster.Reader.
func (c *Cluster) Secret(ctx context.Context, namespace, name string) (cluster.Secret, error) {
	return read[cluster.Secret](ctx, c, &c.secrets, "secret", namespace+"/"+name)
}

// ServiceAccount implements cluster.Reader.
func (c *Cluster) ServiceAccount(ctx context.Context, namespace, name string) (cluster.ServiceAccount, error) {
	return read[cluster.ServiceAccount](ctx, c, &c.accounts, "serviceaccount", namespace+"/"+name)
}

// RequestToken implements cluster.TokenRequester.
func (c *Cluster) RequestToken(ctx context.Context, account cluster.ServiceAccount, audience string) (cluster.Token, error) {
	if err := c.admit(ctx, &c.Tokens, "token "+account.Namespace+"/"+account.Name); err != nil {
		return cluster.Token{}, err
	}
	return cluster.Token{Value: keychaintest.ServiceAccountToken(account.Namespace, account.Name, audience), Expires: time.Now().Add(time.Hour)}, nil
}
