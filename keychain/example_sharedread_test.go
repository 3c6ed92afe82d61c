package keychain_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/ctxchain/ctxchain/keychain"
)

// broker gives the process a short-lived login for each of its registries.
type broker struct {
	signIn   func(context.Context) (session string, expires time.Time, err error)
	issue    func(ctx context.Context, session, host string) (password string, expires time.Time, err error)
	sessions keychain.SharedRead[string] // with AcrossWorkloads set, since the session is the process's own
}

func (*broker) Name() string { return "broker" }

func (*broker) Match(req keychain.Request) (keychain.Scope, bool) {
	host := req.Target.RegistryStr()
	return keychain.Scope{Key: host, Shared: true, Health: "session"}, strings.HasSuffix(host, ".corp.example")
}

func (b *broker) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	session, err := b.sessions.Get(ctx, req, func(string) (keychain.Reading[string], error) {
		session, expires, err := b.signIn(ctx)
		return keychain.Reading[string]{Value: session, Until: expires}, err
	})
	if err != nil {
		return keychain.Result{}, &keychain.Error{Reason: keychain.ProviderUnavailable, Message: "the broker gave no session", Hint: "check that it runs", Err: err}
	}
	password, expires, err := b.issue(ctx, session.Value, req.Target.RegistryStr())
	if err != nil { // a tenant may have made the host up
		return keychain.Result{}, &keychain.Error{Reason: keychain.ProviderDenied, Message: "the broker has no login for this registry", TargetCaused: true, Err: err}
	}
	return keychain.Result{Credentials: []keychain.Credential{{
		Config:  &authn.AuthConfig{Username: "ci", Password: password},
		Source:  "role ci",
		Expires: expires,
	}}}, nil
}

// Each registry has a login of its own, and all of them share one sign-in and one row in Status.
func ExampleSharedRead() {
	signIns := 0
	chain := keychain.New(keychain.Options{}, &broker{
		sessions: keychain.SharedRead[string]{AcrossWorkloads: true},
		signIn: func(context.Context) (string, time.Time, error) {
			signIns++
			return "session", time.Now().Add(time.Hour), nil
		},
		issue: func(_ context.Context, _, host string) (string, time.Time, error) {
			return "for " + host, time.Now().Add(time.Hour), nil
		},
	})
	defer chain.Close()

	fmt.Println(chain.Explain(context.Background(), name.MustParseReference("eu.corp.example/app").Context()))
	fmt.Println(chain.Explain(context.Background(), name.MustParseReference("us.corp.example/app").Context()))
	fmt.Println("sign-ins:", signIns, "rows:", len(chain.Status().Rows))
	// Output:
	// broker role ci: found
	// broker role ci: found
	// sign-ins: 1 rows: 1
}
