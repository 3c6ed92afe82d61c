package resolve_test

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
	"github.com/ctxchain/ctxchain/providers/static"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// everyCall returns the error of each way to use an image.
func everyCall(t *testing.T, r *resolve.Resolver) map[string]error {
	got := map[string]error{}
	for _, image := range []string{image, host + "/team/app@" + sha, "ko.local/app:v1"} {
		_, got["Digest "+image] = r.Digest(t.Context(), image)
		_, got["Check "+image] = r.Check(t.Context(), image, resolve.CheckOptions{})
	}
	for _, path := range []string{"/v2/team/app/manifests/v1", "/v2/_catalog", "/layer"} {
		_, _, got["GET "+path] = send(t, r, http.MethodGet, "https://"+host+path, nil)
	}
	return got
}

func TestViewNeverBecomesTheProcess(t *testing.T) {
	simulate(t, "", func(t *testing.T, s *simulation) {
		operator, err := static.New(map[string]authn.AuthConfig{host: goodLogin})
		rig.NoError(t, err)
		chain := rig.Chain(t, keychain.Options{IsolateWorkloads: true}, pullsecrets.New(pullsecrets.Options{Cluster: s.cluster}), operator)
		root := resolve.New(chain, resolve.Options{Transport: s.Transport})
		s.workload("default", goodLogin)
		var nobody keychain.Workload
		for view, r := range map[string]*resolve.Resolver{
			"For":                     root.For(nobody),
			"a workload's For":        root.For(s.workload("a")).For(nobody),
			"For, then another chain": root.For(nobody).With(resolve.View{Chain: chain}),
			"the chain's For":         root.With(resolve.View{Chain: chain.For(nobody).With(operator)}),
			"a pod with no namespace": root.For(clientgo.Workload("", &corev1.PodSpec{ImagePullSecrets: []corev1.LocalObjectReference{{Name: "s1"}}})),
			"no pod":                  root.For(clientgo.Workload("", nil)),
		} {
			for call, err := range everyCall(t, r) {
				rig.Equal(t, view+": "+call, keychain.ReasonOf(err), keychain.InvalidConfig)
			}
		}
		_, err = chain.For(nobody).Resolve(rig.Repo(host + "/team/app"))
		rig.Error(t, err, keychain.InvalidConfig, "no Namespace")
		rig.Equal(t, "requests", s.Take(), nil)
	})
}

func TestAllowHoldsOnEveryPath(t *testing.T) {
	simulate(t, "", func(t *testing.T, s *simulation) {
		chain := rig.Chain(t, keychain.Options{Lenient: true, Allow: func(keychain.Workload, string) bool { return false }})
		for _, config := range []*hosts.Config{nil, mirroredAt(t, mirrorHost)} {
			for call, err := range everyCall(t, resolve.New(chain, resolve.Options{Transport: s.Transport, Hosts: config}).For(s.workload("a"))) {
				rig.Equal(t, call, keychain.ReasonOf(err), keychain.Blocked)
			}
		}
		_, err := chain.Resolve(rig.Repo(host + "/team/app"))
		rig.Error(t, err, keychain.Blocked)
		rig.Equal(t, "requests", s.Take(), nil)
	})
}

func TestBlockedRegistryIsReachedByNoPath(t *testing.T) {
	blocking := func(t *testing.T, s *simulation) *resolve.Resolver {
		return s.resolverWith(resolve.Options{Hosts: hostsInCode(t,
			hosts.Registry{Name: "bad.example", Blocked: true}, hosts.Registry{Name: host + "/bad", Blocked: true},
			hosts.Registry{Name: "gapped.example", Blocked: true, Mirrors: []hosts.Mirror{{URL: mirrorHost}}},
		)}, goodLogin)
	}
	for how, answer := range map[string]memhttp.Responder{
		"a redirect":                   memhttp.Redirect("https://bad.example/v2/team/app/manifests/v1"),
		"a redirect in another form":   memhttp.Redirect("https://BAD。example.:443/content"),
		"a redirect to its repository": memhttp.Redirect("/v2/bad/app/manifests/v1"),
		"a redirect through dots":      memhttp.Redirect("https://" + host + "/v2/team/../bad/app/manifests/v1"),
		"a realm":                      memhttp.Challenge(`Bearer realm="https://bad.example/token"`),
	} {
		simulate(t, how, func(t *testing.T, s *simulation) {
			s.Prepend(memhttp.On(`^\w+ reg.example/v2/team/app/`, answer))
			rig.Fails(t, blocking(t, s), image, keychain.Blocked, "blocked")
			wantNone(t, fmt.Sprint(s.Take()), "bad", "BAD")
		})
	}
	simulate(t, "an upload", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`^POST .*/uploads/`, memhttp.Respond(http.StatusAccepted, "", "Location", "https://bad.example/upload")))
		_, _, err := send(t, blocking(t, s), http.MethodPost, "https://"+host+"/v2/team/app/blobs/uploads/", nil)
		rig.Error(t, err, keychain.Blocked)
	})
	simulate(t, "a pinned image, unless a mirror serves it", func(t *testing.T, s *simulation) {
		rig.Fails(t, blocking(t, s), "bad.example/app@"+sha, keychain.Blocked)
		rig.Resolves(t, blocking(t, s), "gapped.example/app@"+sha, sha)
	})
	simulate(t, "though another view has no block", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`^\w+ reg.example/v2/`, memhttp.Redirect("https://bad.example/m")), memhttp.On(`bad.example`, memhttp.Manifest))
		root := s.resolver()
		rig.Resolves(t, root, image, memhttp.Digest)
		rig.Fails(t, root.With(resolve.View{Hosts: hostsInCode(t, hosts.Registry{Name: "bad.example", Blocked: true})}), image, keychain.Blocked)
	})
}

func TestPasswordInAnImageNameAppearsNowhere(t *testing.T) {
	simulate(t, "", func(t *testing.T, s *simulation) {
		resolver := s.resolver()
		for _, image := range []string{
			"https://bob:hunter2@r.example/a:v1", "bob:hunter2@r.example/a", "bob:hun@ter2@r.example/a@" + sha, "https://r.example/a?token=hunter2",
		} {
			results := resolver.DigestAll(t.Context(), []string{image, image})
			report, err := resolver.Check(t.Context(), image, resolve.CheckOptions{})
			rig.Error(t, err, keychain.InvalidReference, "r.example")
			asJSON, _ := json.Marshal(results)
			wantNone(t, fmt.Sprintf("%+v %#v %s %+v %s", results, results, asJSON, report, keychain.TenantMessage(err)), "hun", "ter2")
		}
	})
}

const operatorRole = "arn:aws:iam::111122223333:role/controller"

// A role is the operator's identity. With a login it gives that, and otherwise it fails.
type role struct{ login *authn.AuthConfig }

func (role) Name() string { return "role" }

func (role) Match(keychain.Request) (keychain.Scope, bool) { return keychain.Scope{Shared: true}, true }

func (r role) Fetch(context.Context, keychain.Request) (keychain.Result, error) {
	if r.login == nil {
		failure := &keychain.Error{Reason: keychain.ProviderThrottled, Message: operatorRole + " is throttled", RetryAfter: 9 * time.Second, Err: errors.New(operatorRole)}
		return keychain.Result{}, failure
	}
	return keychain.Result{Credentials: []keychain.Credential{{Config: r.login, Source: operatorRole}}}, nil
}

func TestTenantReadsNothingOfTheOperators(t *testing.T) {
	const ownMirror = "111122223333.mirror.example"
	namesRole := func(status int) memhttp.Responder { return memhttp.Error(status, "DENIED", operatorRole+" may not") }
	mirrored := hosts.Registry{Name: host, Mirrors: []hosts.Mirror{{URL: ownMirror + "/111122223333"}}}
	for name, tt := range map[string]struct {
		operator role
		rules    []memhttp.Rule
		hosts    hosts.Registry
		cluster  error
		shown    string
	}{
		"its source fails":        {shown: "a credential source of the operator's has failed"},
		"its login is refused":    {operator: role{&goodLogin}, rules: []memhttp.Rule{memhttp.On(goodManifest, namesRole(403))}, shown: "role: refused"},
		"its login meets a rule":  {operator: role{&goodLogin}, rules: []memhttp.Rule{memhttp.On(goodManifest, namesRole(412))}, shown: "412 to the operator's credential"},
		"its login finds no tag":  {operator: role{&goodLogin}, rules: []memhttp.Rule{memhttp.On(goodManifest, memhttp.Error(404, "MANIFEST_UNKNOWN", ""))}, shown: `no tag "v1"`},
		"its mirror refuses":      {operator: role{&otherLogin}, hosts: mirrored, rules: []memhttp.Rule{memhttp.On(`mirror`, namesRole(412))}, shown: "at a mirror"},
		"its mirror has no image": {operator: role{&otherLogin}, hosts: mirrored, rules: []memhttp.Rule{memhttp.On(`mirror`, memhttp.Error(404, "NAME_UNKNOWN", ""))}, shown: "at a mirror"},
		"its proxy fails":         {rules: []memhttp.Rule{memhttp.On(``, memhttp.Fail(errors.New("no route to proxy.111122223333.corp")))}, shown: "the request failed"},
		"its API server fails":    {operator: role{&otherLogin}, cluster: errors.New("webhook of " + operatorRole), shown: "reading secret a/s1 failed"},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			s.Prepend(tt.rules...)
			s.cluster.Before = func(context.Context, string) error { return tt.cluster }
			opts := resolve.Options{Transport: s.Transport}
			if tt.hosts.Name != "" {
				opts.Hosts = hostsInCode(t, tt.hosts)
			}
			chain := rig.Chain(t, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: s.cluster}), tt.operator)
			root, tenant := resolve.New(chain, opts), s.workload("a", staleLogin)
			_, err := root.For(tenant).Digest(t.Context(), image)
			rig.Contains(t, fmt.Sprint(err), "111122223333")
			rig.Contains(t, keychain.TenantMessage(err), image, tt.shown)
			_, own := root.Digest(t.Context(), image)

			for _, wrapped := range []error{
				err, own, fmt.Errorf("as %s: %w", operatorRole, err), fmt.Errorf("%v", err), fmt.Errorf("%q: %w", err, err), //nolint:errorlint // callers do
				errors.Join(errors.New(operatorRole), err, own), utilerrors.NewAggregate([]error{err, own}),
				&keychain.Error{Reason: keychain.InvalidConfig, Message: err.Error(), Err: err},
			} {
				safe := keychain.TenantError(wrapped)
				failure, _ := errs.AsType[*keychain.Error](safe)
				asJSON, _ := json.Marshal(safe)
				wantNone(t, fmt.Sprintf("%v %+v %#v %s %v %v", safe, *failure, safe, asJSON, errors.Unwrap(safe), clientgo.ErrorCondition("Ready", wrapped)), "111122223333")
				rig.Equal(t, "the Reason", keychain.ReasonOf(safe), keychain.ReasonOf(wrapped))
				rig.Equal(t, "transient", keychain.Transient(safe), keychain.Transient(wrapped))
				rig.Equal(t, "the text, made once more", keychain.TenantMessage(safe), safe.Error())
				if whole, ok := errs.AsType[*keychain.Error](wrapped); ok {
					rig.Equal(t, "RetryAfter", failure.RetryAfter, whole.RetryAfter)
				}
			}
			rig.Contains(t, keychain.TenantMessage(utilerrors.NewAggregate([]error{own, err})), tt.shown)
			wantNone(t, fmt.Sprint(chain.For(tenant).Status()), "111122223333")
		})
	}
}

func TestTenantKeepsItsOwnCauses(t *testing.T) {
	simulate(t, "", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(goodManifest, memhttp.Error(http.StatusForbidden, "DENIED", "the project has no billing account")))
		tenant := s.workload("a", goodLogin)
		tenant.PullSecrets = append(tenant.PullSecrets, "missing")
		_, err := s.resolver().For(tenant).Digest(t.Context(), image)
		rig.Contains(t, keychain.TenantMessage(err), "Unauthorized", "no billing account", "secret a/s1: refused", "secret a/missing not found")

		s.cluster.SetSecret("b/cut", `{"auths": `)
		_, err = s.resolver().For(keychain.Workload{Namespace: "b", PullSecrets: []string{"cut"}}).Digest(t.Context(), image)
		rig.Contains(t, keychain.TenantMessage(err), "InvalidConfig", "secret b/cut: JSON is cut off", "kubectl create secret")
	})
}

func TestTenantGetsNoHintAboutGoOptions(t *testing.T) {
	for name, answer := range map[string]memhttp.Responder{
		"a name that does not resolve": memhttp.Fail(&net.DNSError{IsNotFound: true}),
		"an unknown authority":         memhttp.Fail(x509.UnknownAuthorityError{}),
		"plain HTTP":                   memhttp.Fail(http.ErrSchemeMismatch),
		"a client certificate":         memhttp.Fail(errors.New("remote error: tls: certificate required")),
		"a private realm":              memhttp.Challenge(`Bearer realm="https://10.0.0.1/token"`),
		"a plain realm":                memhttp.Challenge(`Bearer realm="http://auth.example/token"`),
		"a plain redirect":             memhttp.Redirect("http://cdn.example/m"),
		"Allow":                        nil,
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			s.Prepend(memhttp.On(``, answer))
			chain := rig.Chain(t, keychain.Options{IsolateWorkloads: true, Allow: func(keychain.Workload, string) bool { return answer != nil }}, role{})
			_, err := resolve.New(chain, resolve.Options{Transport: s.Transport}).For(s.workload("a")).Digest(t.Context(), image)
			rig.Contains(t, fmt.Sprint(err), ".Options.")
			wantNone(t, keychain.TenantMessage(err), "Options", "IsolateWorkloads", "Allow")
		})
	}
}
