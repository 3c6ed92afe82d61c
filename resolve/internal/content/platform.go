package content

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
)

// ParsePlatform reads "os/architecture", with an optional "/variant" and ":os version". It returns nil for "".
func ParsePlatform(text string) (*v1.Platform, *keychain.Error) {
	p, err := v1.ParsePlatform(text)
	switch {
	case text == "":
		return nil, nil
	case err != nil, p.OS == "", p.Architecture == "", strings.ContainsAny(strings.TrimSpace(text), ", \t\r\n"):
		message := fmt.Sprintf("%q is not a platform", scrub.Name(text))
		return nil, &keychain.Error{Reason: keychain.InvalidConfig, Message: message, Hint: "write it as linux/arm64 or linux/arm/v7"}
	}
	return p, nil
}

// platformName returns a platform in the form that ParsePlatform reads, and fit for a message. It is empty for nil.
func platformName(p *v1.Platform) string { return scrub.Name(cmp.Or(p, new(v1.Platform)).String()) }

// isUnknown recognises the platform that BuildKit gives to an attestation.
func isUnknown(p v1.Platform) bool { return p.OS == "unknown" || p.Architecture == "unknown" }

// isWasm recognises the platform of a WebAssembly module, which is not the node's own. p may be nil.
func isWasm(p *v1.Platform) bool { return p != nil && strings.HasPrefix(p.Architecture, "wasm") }

// rankPlatform is negative if a node cannot run an image, as containerd decides it. Of several
// that it can run, it prefers the one with the lowest rank. See
// https://github.com/opencontainers/image-spec/blob/main/image-index.md#platform-variants.
func rankPlatform(node, image v1.Platform) int {
	age, ok := olderBy(node.OSVersion, image.OSVersion)
	if !ok || !strings.EqualFold(cmp.Or(image.OS, "linux"), node.OS) {
		return -1
	}
	return slices.Index(runnable(cpuOf(node)), cpuOf(image))*(maxAge+1) + age
}

// The builds of Windows Server 2022 and later run images of earlier builds, back to that one. See
// https://learn.microsoft.com/virtualization/windowscontainers/deploy-containers/version-compatibility.
const (
	server2022 = 20348
	maxAge     = math.MaxUint16
)

// olderBy reports whether a version of Windows runs an image, and how many builds
// older that is. An image that states no version counts as the oldest.
func olderBy(node, image string) (builds int, ok bool) {
	if node == "" {
		return 0, true
	}
	if image == "" {
		return maxAge, true
	}
	nodeRelease, nodeBuild := build(node)
	imageRelease, imageBuild := build(image)
	return nodeBuild - imageBuild, nodeRelease == imageRelease && min(nodeBuild, server2022) <= imageBuild && imageBuild <= nodeBuild
}

// build splits a version of Windows: 10.0.17763.5458 is the build 17763 of the release 10.0.
func build(version string) (release string, number int) {
	parts := strings.SplitN(version+"..", ".", 4)
	n, _ := strconv.ParseUint(parts[2], 10, 16) // one that is no number is 0
	return parts[0] + "." + parts[1], int(n)
}

// A cpu is an architecture and its variant, each in one spelling. The variant has no "v".
type cpu struct{ architecture, variant string }

func cpuOf(p v1.Platform) cpu {
	c := cpu{strings.ToLower(p.Architecture), strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(p.Variant), "v"), ".0")}
	switch c.architecture {
	case "386", "i386":
		return cpu{"386", ""}
	case "amd64", "x86_64", "x86-64":
		return cpu{"amd64", cmp.Or(c.variant, "1")}
	case "arm64", "aarch64":
		return cpu{"arm64", cmp.Or(c.variant, "8")}
	case "arm":
		return cpu{"arm", cmp.Or(c.variant, "7")}
	case "armhf":
		return cpu{"arm", "7"}
	case "armel":
		return cpu{"arm", "6"}
	}
	return c
}

// hasAlias reports whether a platform, which may be nil, calls its architecture by another name than Go's.
func hasAlias(p *v1.Platform) bool { return p != nil && p.Architecture != cpuOf(*p).architecture }

// runnable lists the processors whose programs run on c, the best first.
func runnable(c cpu) []cpu {
	const highest = 20 // of any version, so that the list is short
	major, minor, _ := strings.Cut(c.variant, ".")
	version, _ := strconv.Atoi(major)
	list := []cpu{c}
	descend := func(architecture, prefix string, from, to int) {
		for v := min(from, highest); v >= to; v-- {
			list = append(list, cpu{architecture, strings.TrimSuffix(prefix+strconv.Itoa(v), ".0")})
		}
	}
	switch c.architecture {
	case "amd64":
		descend("amd64", "", version, 1)
		list = append(list, cpu{"386", ""})
	case "arm64":
		extension, _ := strconv.Atoi(minor)
		if descend("arm64", major+".", extension, 0); version == 9 { // Armv9.0 includes Armv8.5
			descend("arm64", "8.", min(extension+5, 9), 0)
		}
		descend("arm", "", 8, 5)
	case "arm":
		descend("arm", "", version, 5)
	}
	return list
}
