package guard

import (
	"net/netip"
	"net/url"
	"strings"

	"golang.org/x/net/idna"

	"github.com/ctxchain/ctxchain/internal/regname"
)

// A class is a kind of address, in the words that errors use for it.
type class string

const (
	public    class = "a public address" // or any name, since names are not resolved to check
	private   class = "a private address"
	loopback  class = "a loopback address"
	linkLocal class = "a link-local address"
	// ambiguous is a number such as 0x7f.1, which some resolvers take for an address, or no host at all.
	ambiguous class = "an address that is not written in the usual form"
)

// awsMetadata is the IPv6 address of EC2's metadata service. It is in a private
// range, but must be as far out of reach as the link-local one.
var awsMetadata = netip.MustParsePrefix("fd00:ec2::/32")

// dialled returns the name that net/http would dial for host, which may have a
// port. That maps wide dots and digits to ASCII: https://www.unicode.org/reports/tr46/.
func dialled(host string) string {
	name := (&url.URL{Host: host}).Hostname()
	if strings.ContainsFunc(name, func(r rune) bool { return r >= 0x80 }) {
		if ascii, err := idna.Lookup.ToASCII(name); err == nil {
			name = ascii
		}
	}
	return regname.Lower(name)
}

func classOf(host string) class {
	name := dialled(host)
	if addr, err := netip.ParseAddr(name); err == nil {
		switch addr = addr.WithZone("").Unmap(); {
		case addr.IsLoopback(), addr.IsUnspecified():
			return loopback
		case !addr.IsGlobalUnicast(), awsMetadata.Contains(addr):
			return linkLocal
		case addr.IsPrivate():
			return private
		}
		return public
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
