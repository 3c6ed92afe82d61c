// Package clientgo connects the providers to Kubernetes' own types: it makes a
// [cluster.Reader] of a clientset, listers, a controller-runtime reader or Secret
// values; a Workload of a PodSpec; and a condition of a status or an error.
package clientgo

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/fair"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
)

// A Clientset is what New needs of a kubernetes.Interface.
type Clientset interface {
	CoreV1() typedcorev1.CoreV1Interface
}

// A Client asks the API server. It needs "get" on secrets and serviceaccounts,
// and for tokens "create" on serviceaccounts/token. It makes 16 requests at a time
// for one namespace, so that none can use up the clientset's rate limit.
type Client struct {
	clientset Clientset
	turns     *fair.Limiter
}

var (
	_ cluster.Reader         = (*Client)(nil)
	_ cluster.TokenRequester = (*Client)(nil)
)

// New returns a Client. It does no I/O.
func New(clientset Clientset) *Client {
	return &Client{clientset: clientset, turns: newTurns()}
}

// Secret gets one secret.
func (c *Client) Secret(ctx context.Context, namespace, name string) (cluster.Secret, error) {
	return toSecret(inTurn(ctx, c.turns, namespace, func() (*corev1.Secret, error) {
		return c.clientset.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	}))
}

// ServiceAccount gets one ServiceAccount.
func (c *Client) ServiceAccount(ctx context.Context, namespace, name string) (cluster.ServiceAccount, error) {
	return toAccount(inTurn(ctx, c.turns, namespace, func() (*corev1.ServiceAccount, error) {
		return c.clientset.CoreV1().ServiceAccounts(namespace).Get(ctx, name, metav1.GetOptions{})
	}))
}

// RequestToken gets a token with the API server's default life, an hour.
func (c *Client) RequestToken(ctx context.Context, account cluster.ServiceAccount, audience string) (cluster.Token, error) {
	request := &authenticationv1.TokenRequest{
		// With the UID, a server that checks it gives nothing for a namesake made since it was read.
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(account.UID)},
		Spec:       authenticationv1.TokenRequestSpec{Audiences: []string{audience}},
	}
	answer, err := inTurn(ctx, c.turns, account.Namespace, func() (*authenticationv1.TokenRequest, error) {
		return c.clientset.CoreV1().ServiceAccounts(account.Namespace).CreateToken(ctx, account.Name, request, metav1.CreateOptions{})
	})
	if err != nil {
		return cluster.Token{}, translate(err)
	}
	return cluster.Token{Value: answer.Status.Token, Expires: answer.Status.ExpirationTimestamp.Time}, nil
}

func toSecret(secret *corev1.Secret, err error) (cluster.Secret, error) {
	if err != nil {
		return cluster.Secret{}, translate(err)
	}
	return cluster.Secret{Type: string(secret.Type), Data: secret.Data, Annotations: secret.Annotations}, nil
}

func toAccount(sa *corev1.ServiceAccount, err error) (cluster.ServiceAccount, error) {
	if err != nil {
		return cluster.ServiceAccount{}, translate(err)
	}
	account := cluster.ServiceAccount{Namespace: sa.Namespace, Name: sa.Name, UID: string(sa.UID), Annotations: sa.Annotations, PullSecrets: names(sa.ImagePullSecrets)}
	for _, ref := range sa.Secrets {
		account.MountSecrets = append(account.MountSecrets, ref.Name)
	}
	return account, nil
}

func names(refs []corev1.LocalObjectReference) []string {
	var names []string
	for _, ref := range refs {
		if ref.Name != "" {
			names = append(names, ref.Name)
		}
	}
	return names
}

// translate puts an API error in the terms of package cluster. The original stays in its chain.
func translate(err error) error {
	status, ok := errs.AsType[*apierrors.StatusError](err)
	switch {
	case !ok:
		return err
	case apierrors.IsNotFound(err):
		return fmt.Errorf("%w: %w", cluster.ErrNotFound, err)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w: %w", cluster.ErrForbidden, err)
	}
	e := &keychain.Error{
		Reason:  keychain.ProviderUnavailable,
		Message: fmt.Sprintf("the API server answered %d: %s", status.ErrStatus.Code, scrub.Text(status.ErrStatus.Message)),
		Err:     err,
	}
	seconds, _ := apierrors.SuggestsClientDelay(err)
	e.RetryAfter = time.Duration(seconds) * time.Second
	switch {
	case apierrors.IsUnauthorized(err):
		e.Reason, e.Hint = keychain.ProviderDenied, "check this process's own Kubernetes credentials"
	case apierrors.IsTooManyRequests(err):
		e.Reason = keychain.ProviderThrottled
	case apierrors.IsTimeout(err), apierrors.IsServerTimeout(err):
		e.Reason = keychain.ProviderTimeout
	}
	return e
}
