package cloud

import "github.com/ctxchain/ctxchain/internal/regname"

// Hosts returns hosts as a set, each in the form that regname.Host returns.
func Hosts(hosts []string) map[string]bool {
	set := make(map[string]bool, len(hosts))
	for _, host := range hosts {
		set[regname.Host(host)] = true
	}
	return set
}
