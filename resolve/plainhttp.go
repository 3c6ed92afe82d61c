package resolve

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
)

// plainRules are the entries of Options.PlainHTTP, one to a line and sorted, so that equal lists make equal keys.
type plainRules string

// parsePlainRules returns the rules, and the failure of every lookup if an entry is malformed. It passes over empty entries.
func parsePlainRules(entries []string) (plainRules, *keychain.Error) {
	var rules []string
	for _, entry := range entries {
		rule := regname.Host(strings.TrimSpace(entry))
		if rule != "" && !isPlainRule(rule) {
			return "", &keychain.Error{
				Reason:  keychain.InvalidConfig,
				Message: fmt.Sprintf("%q is no rule for plain HTTP", scrub.Name(entry)),
				Hint:    "write host, host:port, host:*, *.domain, a CIDR or *, with no scheme or path",
			}
		}
		rules = append(rules, rule)
	}
	slices.Sort(rules)
	return plainRules(strings.Join(slices.Compact(rules), "\n")), nil
}

func isPlainRule(rule string) bool {
	if _, err := netip.ParsePrefix(rule); err == nil || rule == "*" {
		return true
	}
	if domain, ok := strings.CutPrefix(rule, "*."); ok {
		return regname.ValidHost(domain) && !strings.Contains(domain, ":")
	}
	if name, ok := strings.CutSuffix(rule, ":*"); ok {
		return regname.ValidHost(name + ":1")
	}
	return regname.ValidHost(rule)
}

func (rules plainRules) find(matches func(rule string) bool) string {
	for rule := range strings.SplitSeq(string(rules), "\n") {
		if rule != "" && matches(rule) {
			return rule
		}
	}
	return ""
}

// names reports whether an entry is the host itself. Only such an entry lifts a guard.
func (rules plainRules) names(host string) bool {
	host = regname.Host(host)
	return rules.find(func(rule string) bool { return rule == host }) != ""
}

// covers reports whether a pattern matches the host. None matches Docker Hub, and "*" no address of this machine.
func (rules plainRules) covers(host string) bool {
	name := hostname(host)
	addr, _ := netip.ParseAddr(name) // no network contains the zero value
	return regname.Host(host) != regname.Hub && rules.find(func(rule string) bool {
		network, _ := netip.ParsePrefix(rule)
		bare, anyPort := strings.CutSuffix(rule, ":*")
		switch {
		case rule == "*":
			return !guard.IsLoopback(host)
		case strings.HasPrefix(rule, "*."):
			return strings.HasSuffix(name, rule[1:])
		case anyPort:
			return hostname(bare) == name
		}
		return network.Contains(addr.Unmap())
	}) != ""
}

// nearMiss returns an entry that was likely meant for the host, or "".
func (rules plainRules) nearMiss(host string) string {
	name := hostname(host)
	return rules.find(func(rule string) bool {
		other := hostname(strings.TrimSuffix(strings.TrimPrefix(rule, "*."), ":*"))
		return other == name || strings.HasPrefix(other, name+".") || strings.HasPrefix(name, other+".") || strings.HasSuffix(name, "."+other) ||
			(strings.HasPrefix(other, "svc.") && strings.HasSuffix(name, ".svc"))
	})
}

func hostname(host string) string {
	return strings.TrimSuffix(regname.Lower((&url.URL{Host: host}).Hostname()), ".")
}
