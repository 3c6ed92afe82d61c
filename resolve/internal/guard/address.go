package guard

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/idna"

	"github.com/ctxchain/ctxchain/internal/regname"
)

// A class is a kind of address, in the words that errors use for it.
type class string

const (
	public    class = "a public address" // or a name, until it is dialled
	private   class = "a private address"
	loopback  class = "a loopback address"
	linkLocal class = "a link-local address"
	// ambiguous is a number such as 0x7f.1, which some resolvers take for an address, or no host at all.
	ambiguous class = "an address that is not written in the usual form"
)

var (
	// metadata has the clouds' metadata services that are not at a link-local address. They must be as far out of reach.
	metadata = []netip.Prefix{
		netip.MustParsePrefix("fd00:ec2::/32"),          // AWS
		netip.MustParsePrefix("fd20:ce::254/128"),       // Google
		netip.MustParsePrefix("168.63.129.16/32"),       // Azure's WireServer
		netip.MustParsePrefix("100.100.100.200/32"),     // Alibaba
		netip.MustParsePrefix("192.0.0.192/32"),         // Oracle
		netip.MustParsePrefix("fd00:c1::a9fe:a9fe/128"), // Oracle
		netip.MustParsePrefix("fd00:a9fe:a9fe::1/128"),  // Linode
		netip.MustParsePrefix("fd00:42::42/128"),        // Scaleway
	}
	// sharedSpace holds the pods of many clusters: https://www.rfc-editor.org/rfc/rfc6598.
	sharedSpace = netip.MustParsePrefix("100.64.0.0/10")
	// nat64 reaches the IPv4 address in its last four bytes: https://www.rfc-editor.org/rfc/rfc6052#section-2.1.
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
)

func classOfAddress(addr netip.Addr) class {
	addr = addr.WithZone("").Unmap()
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	switch {
	case addr.IsLoopback(), addr.IsUnspecified():
		return loopback
	case !addr.IsGlobalUnicast(), slices.ContainsFunc(metadata, func(p netip.Prefix) bool { return p.Contains(addr) }):
		return linkLocal
	case addr.IsPrivate(), sharedSpace.Contains(addr):
		return private
	}
	return public
}

// dialled returns the name that net/http would dial for host, which may have a
// port. That maps wide dots and digits to ASCII: https://www.unicode.org/reports/tr46/.
func dialled(host string) string {
	name := (&url.URL{Host: host}).Hostname()
	if !isASCII(name) {
		if ascii, err := idna.Lookup.ToASCII(name); err == nil {
			name = ascii
		}
	}
	return regname.Lower(name)
}

func isASCII(s string) bool { return !strings.ContainsFunc(s, func(r rune) bool { return r >= 0x80 }) }

// classOf judges a host by its spelling alone.
func classOf(host string) class { return classOfName(dialled(host)) }

func classOfName(name string) class {
	if addr, err := netip.ParseAddr(name); err == nil {
		return classOfAddress(addr)
	}
	name = strings.TrimSuffix(name, ".")
	switch last := name[strings.LastIndexByte(name, '.')+1:]; {
	case last == "localhost": // https://www.rfc-editor.org/rfc/rfc6761#section-6.3
		return loopback
	case strings.Trim(last, "0123456789") == "", strings.HasPrefix(last, "0x") && strings.Trim(last[2:], "0123456789abcdef") == "":
		return ambiguous
	}
	return public
}

// IsLoopback reports whether host, which may have a port, is this machine.
func IsLoopback(host string) bool { return classOf(host) == loopback }
