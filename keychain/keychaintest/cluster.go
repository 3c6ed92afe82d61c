package keychaintest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
)

// A Cluster is a fake Kubernetes API in memory, for providers.Options.Cluster. The
// zero value is empty and ready to use. It is safe for concurrent use.
//
// Its requests have the real methods and paths, such as GET
// /api/v1/namespaces/shop/secrets/regcred, so a [Fault] can pick some of them.
// Fault{Status: 403, Path: "/secrets/"} is a missing RBAC rule.
type Cluster struct {
	recorder recorder
	secrets  syncMap[string, *cluster.Secret]         // by path; nil if there is none
	accounts syncMap[string, *cluster.ServiceAccount] // likewise
}

var (
	_ cluster.Reader         = (*Cluster)(nil)
	_ cluster.TokenRequester = (*Cluster)(nil)
)

func objectPath(namespace, resource, name string) string {
	return "/api/v1/namespaces/" + namespace + "/" + resource + "/" + name
}

// SetSecret creates or replaces a secret. The caller must not change its maps afterwards.
func (c *Cluster) SetSecret(namespace, name string, secret cluster.Secret) {
	c.secrets.set(objectPath(namespace, "secrets", name), &secret)
}

// SetPullSecret is SetSecret for what kubectl create secret docker-registry makes.
func (c *Cluster) SetPullSecret(namespace, name, registry, user, password string) {
	config := marshal(jsonObject{"auths": jsonObject{registry: jsonObject{"username": user, "password": password}}})
	c.SetSecret(namespace, name, cluster.Secret{Type: "kubernetes.io/dockerconfigjson", Data: map[string][]byte{".dockerconfigjson": []byte(config)}})
}

// DeleteSecret removes a secret.
func (c *Cluster) DeleteSecret(namespace, name string) {
	c.secrets.set(objectPath(namespace, "secrets", name), nil)
}

// SetServiceAccount creates or replaces the ServiceAccount with account's Namespace and Name.
func (c *Cluster) SetServiceAccount(account cluster.ServiceAccount) {
	c.accounts.set(objectPath(account.Namespace, "serviceaccounts", account.Name), &account)
}

// DeleteServiceAccount removes a ServiceAccount.
func (c *Cluster) DeleteServiceAccount(namespace, name string) {
	c.accounts.set(objectPath(namespace, "serviceaccounts", name), nil)
}

// SetFault replaces the cluster's fault. A Status gives the error that package clientgo would.
func (c *Cluster) SetFault(f Fault) { c.recorder.setFault(&f) }

// Heal removes the fault. Requests that were hanging are then served.
func (c *Cluster) Heal() { c.recorder.setFault(nil) }

// Count returns how many requests the cluster has seen.
func (c *Cluster) Count() int { return c.recorder.total() }

// Secret implements cluster.Reader.
func (c *Cluster) Secret(ctx context.Context, namespace, name string) (cluster.Secret, error) {
	return getObject(ctx, c, &c.secrets, objectPath(namespace, "secrets", name))
}

// ServiceAccount implements cluster.Reader.
func (c *Cluster) ServiceAccount(ctx context.Context, namespace, name string) (cluster.ServiceAccount, error) {
	return getObject(ctx, c, &c.accounts, objectPath(namespace, "serviceaccounts", name))
}

// RequestToken implements cluster.TokenRequester. Its tokens are those of [ServiceAccountToken].
func (c *Cluster) RequestToken(ctx context.Context, account cluster.ServiceAccount, audience string) (cluster.Token, error) {
	if err := c.admit(ctx, http.MethodPost, objectPath(account.Namespace, "serviceaccounts", account.Name)+"/token"); err != nil {
		return cluster.Token{}, err
	}
	return cluster.Token{Value: ServiceAccountToken(account.Namespace, account.Name, audience), Expires: time.Now().Add(time.Hour)}, nil
}

func getObject[T any](ctx context.Context, c *Cluster, objects *syncMap[string, *T], path string) (none T, err error) {
	if err := c.admit(ctx, http.MethodGet, path); err != nil {
		return none, err
	}
	if object := objects.get(path); object != nil {
		return *object, nil
	}
	return none, cluster.ErrNotFound
}

// admit records a request, and applies the fault.
func (c *Cluster) admit(ctx context.Context, method, path string) error {
	f, faultChanged := c.recorder.record(Request{Method: method, Path: path})
	if f.Delay > 0 {
		select {
		case <-time.After(f.Delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	switch {
	case f.Hang:
		select {
		case <-faultChanged:
		case <-ctx.Done():
			return ctx.Err()
		}
	case f.Reset:
		return &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.ECONNRESET)}
	case f.Status != 0:
		return statusError(f)
	}
	return nil
}

func statusError(f Fault) error {
	e := &keychain.Error{Reason: keychain.ProviderUnavailable, Message: fmt.Sprintf("the API server answered %d", f.Status), RetryAfter: f.RetryAfter}
	switch f.Status {
	case http.StatusNotFound:
		return cluster.ErrNotFound
	case http.StatusForbidden:
		return cluster.ErrForbidden
	case http.StatusUnauthorized:
		e.Reason = keychain.ProviderDenied
	case http.StatusTooManyRequests:
		e.Reason = keychain.ProviderThrottled
	case http.StatusGatewayTimeout:
		e.Reason = keychain.ProviderTimeout
	}
	if f.Body != "" {
		e.Message += ": " + f.Body
	}
	return e
}
