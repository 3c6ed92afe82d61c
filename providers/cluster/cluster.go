// Package cluster has the few things that providers need from Kubernetes, as
// plain types, so that they link no Kubernetes client. Package clientgo
// implements the interfaces.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A Reader reads single objects. It must return when ctx ends, and be safe for
// concurrent use. Callers do not change what it returns.
//
// Its errors wrap [ErrNotFound] or [ErrForbidden] where those apply. Any other
// counts as ProviderUnavailable, unless it is a *keychain.Error with a Reason.
type Reader interface {
	Secret(ctx context.Context, namespace, name string) (Secret, error)
	ServiceAccount(ctx context.Context, namespace, name string) (ServiceAccount, error)
}

// A TokenRequester gets tokens for ServiceAccounts, through the TokenRequest API.
// Its errors are like a Reader's.
type TokenRequester interface {
	RequestToken(ctx context.Context, account ServiceAccount, audience string) (Token, error)
}

var (
	// ErrNotFound means that the object does not exist.
	ErrNotFound = errors.New("not found")
	// ErrForbidden means that RBAC does not allow the request.
	ErrForbidden = errors.New("forbidden")
)

// A Secret is a Kubernetes Secret. Printing it, or encoding it as JSON, shows only its Type.
type Secret struct {
	Type string
	Data map[string][]byte `json:"-"`
	// Annotations may hold a copy of Data, which kubectl apply puts there.
	Annotations map[string]string `json:"-"`
}

// Format prints the Type, whatever the verb.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "secret of type %s", s.Type) }

// A ServiceAccount is a Kubernetes ServiceAccount.
type ServiceAccount struct {
	Namespace, Name, UID string
	Annotations          map[string]string
	// PullSecrets are the names in its imagePullSecrets.
	PullSecrets []string
	// MountSecrets are the names in its secrets.
	MountSecrets []string
}

// A Token is a ServiceAccount's. Printing it, or encoding it as JSON, does not show its Value.
type Token struct {
	Value   string `json:"-"`
	Expires time.Time
}

// Format prints a placeholder, whatever the verb.
func (Token) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "[token]") }
