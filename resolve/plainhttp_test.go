package resolve_test

import (
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
)

func TestPlainHTTPRules(t *testing.T) {
	const service = "registry.builds.svc.cluster.local:5000"
	for _, tt := range []struct {
		rule, host string
		allowed    bool
		hint       string
	}{
		{rule: service, host: service, allowed: true},
		{rule: "*.svc.cluster.local", host: service, allowed: true},
		{rule: " *.SVC.cluster.local ", host: service, allowed: true},
		{rule: "reg.example:*", host: "reg.example:5000", allowed: true},
		{rule: "10.0.0.0/8", host: "10.0.0.1:5000", allowed: true},
		{rule: "fd00::/8", host: "[fd00::1]:5000", allowed: true},
		{rule: "*", host: service, allowed: true},
		{rule: "127.0.0.0/8", host: "127.0.0.1:5000", allowed: true},
		{rule: "*", host: "127.0.0.1:5000"},
		{rule: "*", host: "169.254.169.254:5000"},
		{rule: "10.0.0.0/8", host: "11.0.0.1:5000"},
		{rule: "*.cluster.local", host: "notcluster.local:5000"},
		{rule: "*.cluster.local", host: "a.cluster.local.example:5000"},
		{rule: "reg.example", host: "reg.example:5000", hint: "allowed for reg.example, which does not cover reg.example:5000"},
		{rule: "*.svc.cluster.local", host: "registry.builds.svc:5000", hint: "allowed for *.svc.cluster.local, which does not cover"},
	} {
		t.Run(tt.rule+" for "+tt.host, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			registry := w.Registry("*:5000", keychaintest.RegistryOptions{PlainHTTP: true})
			registry.Allow(keychaintest.Everyone, "app", keychaintest.CanPull)
			digest := registry.Push("app:v1")
			view := w.root.For(w.with()).With(resolve.View{PlainHTTP: []string{tt.rule}})
			if tt.allowed {
				rig.Resolves(t, view, tt.host+"/app:v1", digest)
				return
			}
			_, err := view.Digest(t.Context(), tt.host+"/app:v1")
			if err == nil || registry.Count() > 0 {
				t.Fatalf("the registry got %d requests, and the error is %v", registry.Count(), err)
			}
			rig.Contains(t, err.Error(), tt.hint)
		})
	}
}

func TestInvalidPlainHTTPRule(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	for _, rule := range []string{"http://reg.example", "reg.example/team", "reg.*", "*example", "*.example:5000", "10.0.0.0/33", "a.example,b.example", "reg.example:port"} {
		rig.Fails(t, w.alice().With(resolve.View{PlainHTTP: []string{"fine.example", rule}}), image, keychain.InvalidConfig, rule, "no rule for plain HTTP")
	}
	rig.Resolves(t, w.alice().With(resolve.View{PlainHTTP: []string{""}}), image, w.digest)
}
