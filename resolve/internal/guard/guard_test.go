package guard_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
)

func origin(scheme, host string) *url.URL { return &url.URL{Scheme: scheme, Host: host} }

func request(scheme, host string) *http.Request { return &http.Request{URL: origin(scheme, host)} }

func refusal(_ guard.Referral, e *keychain.Error) *keychain.Error { return e }

func TestAddresses(t *testing.T) {
	// Each word stands for a registry that may send us there: at a public, private or
	// loopback address, or a public one whose guard is lifted.
	for _, tt := range []struct{ hosts, allowedFor string }{
		{"cdn.example 203.0.113.7 172.32.0.1 100.128.0.1 [64:ff9b::203.0.113.7] [2001:db8::1] 10.0.0.1.example localhost.example 0xcafe.example bücher.example", "public private loopback lifted"},
		{"10.1.2.3 100.64.0.1 [64:ff9b::10.1.2.3] 172.16.0.1:8443 192.168.0.1 [fd12::1] [::ffff:10.1.2.3] 10。1．2｡3 １０.1.2.3", "private lifted"},
		{"127.0.0.2 [::1] 0.0.0.0 [::] localhost LocalHost.:5000 a.localhost ｌocalhost", "loopback lifted"},
		{"169.254.1.1 169。254。1。1 [::ffff:169.254.1.1] [fe80::1] [fe80::1%eth0] [fd00:ec2::1] [fd20:ce::254] 100.100.100.200 168.63.129.16 192.0.0.192 [64:ff9b::169.254.1.1] 224.0.0.1", ""},
		{"167837955 0xa010203 10.1 012.1.2.3 10.1.2.3. 10.1.2.0X3 :443", ""},
	} {
		for host := range strings.FieldsSeq(tt.hosts) {
			for kind, p := range map[string]guard.Policy{
				"public": {Registry: "reg.example"}, "private": {Registry: "10.9.9.9:5000"}, "loopback": {Registry: "127.0.0.9"},
				"lifted": {Registry: "reg.example", AllowPrivateRealm: true, AllowPrivateRedirect: true},
			} {
				from, to := request("https", p.Registry), origin("https", host)
				for _, err := range []*keychain.Error{refusal(p.Realm(from, to)), refusal(p.Redirect(from, to, true))} {
					if (err == nil) != strings.Contains(tt.allowedFor, kind) || (err != nil && err.Reason != keychain.Blocked) {
						t.Errorf("from a %s registry to %s: error = %v", kind, host, err)
					}
				}
			}
		}
	}
}

func TestPlainHTTP(t *testing.T) {
	listed := func(host string) bool { return host == "other.example" }
	for name, tt := range map[string]struct {
		policy                    guard.Policy
		from                      string
		realm, redirect, verified bool
	}{
		"by default":           {from: "https", verified: true},
		"with AllowPlainRealm": {policy: guard.Policy{AllowPlainRealm: true}, from: "https", realm: true, verified: true},
		"to a listed host":     {guard.Policy{AllowsPlain: listed}, "https", true, true, true},
		"from plain HTTP":      {guard.Policy{}, "http", true, true, true},
	} {
		p, from, to := tt.policy, request(tt.from, "reg.example"), origin("http", "other.example")
		got := []bool{refusal(p.Realm(from, to)) == nil, refusal(p.Redirect(from, to, false)) == nil, refusal(p.Redirect(from, to, true)) == nil}
		rig.Equal(t, name+", are a realm, a redirect and one for verified content allowed", got, []bool{tt.realm, tt.redirect, tt.verified})
	}
}

func TestIsOtherPrivateHost(t *testing.T) {
	for _, tt := range []struct {
		policy guard.Policy
		host   string
		want   bool
	}{
		{guard.Policy{Registry: "10.0.0.1"}, "10.0.0.1", false},
		{guard.Policy{Registry: "10.0.0.1"}, "auth.example", false},
		{guard.Policy{Registry: "10.0.0.1"}, "10.0.0.2", true},
		{guard.Policy{Registry: "10.0.0.1"}, "10.0.0.1:8500", true},
		{guard.Policy{Registry: "10.0.0.1", Mirror: true}, "10.0.0.1", true},
		{guard.Policy{Registry: "reg.example", AllowPrivateRedirect: true}, "localhost", true},
	} {
		if got := tt.policy.IsOtherPrivateHost(request("https", tt.host)); got != tt.want {
			t.Errorf("%s under %+v: %t", tt.host, tt.policy, got)
		}
	}
}
