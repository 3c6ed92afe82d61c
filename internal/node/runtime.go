// Package node holds the rules by which a Kubernetes node pulls an image: the kubelet's
// for logins, and each container runtime's for the rest. They are stricter than those of a
// lookup, and serve only to say whether a node's pull would work.
package node

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
)

// A Family is a container runtime, whatever its version. It says which files are read.
type Family string

// The families, as a node reports them.
const (
	Containerd Family = "containerd"
	CRIO       Family = "cri-o"
)

// Rules say how some versions of one runtime pull. The zero value of a field is what the other runtime does.
type Rules struct {
	// Name is the runtime and the versions, as a message names them.
	Name   string
	Family Family

	// MirrorsGetLogin means that the kubelet's login goes to every mirror, and hides the one that the node's files have for it.
	MirrorsGetLogin bool
	// ChallengeFromRoot means that only /v2/ says how to log in. Otherwise only a 401 to the request itself does.
	ChallengeFromRoot bool
	// PrefersBearer means that a Bearer challenge is answered even if a Basic one comes before it.
	PrefersBearer bool
	// TokenByPOST means that a password goes to the token endpoint by POST, and by GET only after a status in TokenFallbacks.
	TokenByPOST bool
	// TokenWithoutHeaders means that the token endpoint does not get the headers that the node's files have for its host.
	TokenWithoutHeaders bool
	// ResolvesByHEAD means that a HEAD gives the manifest's digest, and that the manifest is then
	// fetched by it. Otherwise the digest that a response states is not looked at.
	ResolvesByHEAD bool

	// StaysWithHost means that the host which gave the manifest must serve the whole pull.
	// With SeeksBlobs, a blob that it lacks is sought at the hosts after it.
	StaysWithHost, SeeksBlobs bool
	// PlainAtLoopback means that a registry for which IsLocalhost holds needs no TLS and no trusted certificate.
	PlainAtLoopback bool
	// ShortNames means that registries.conf says what a name without a registry means. Otherwise that is on Docker Hub.
	ShortNames bool

	// InlineTLS means that TLS settings in config.toml itself count.
	InlineTLS bool
	// LenientTOML means that a hosts.toml in UTF-8 may begin with a byte order mark, and that a host in it needs no table header.
	LenientTOML bool
	// DialTimeout and Referrers mean that a hosts.toml may have that key, and that capability.
	DialTimeout, Referrers bool
	// NeedsHostTable means that a hosts.toml is ignored unless it has the table "host", which may be empty.
	NeedsHostTable bool
	// MergesImports means that a file which config.toml imports adds to a plugin's table. Otherwise it replaces the table.
	MergesImports bool
	// DefaultConfigPath means that config_path is DefaultConfigPaths unless it, or a mirror, is set.
	DefaultConfigPath bool
	// TransferService means that pulls go through that service unless a setting prevents it. It
	// takes the whole of config_path for the name of one directory, and so reads none of a list.
	// Of an index it pulls each entry for the node's very processor, and no other.
	TransferService bool

	// ByContentType means that a manifest is read as the type that its response states.
	// With ByListedType, an index's entry is read as the type that the index states.
	ByContentType, ByListedType bool
	// NestedIndexes means that an index's entry may be another index.
	NestedIndexes bool
	// ChecksSizes means that an index's entry and a layer must have the size that they are listed with.
	ChecksSizes bool
	// MixesTypes means that one image may have both Docker's media types and OCI's.
	MixesTypes bool
	// InlineData means that a part is not fetched if its descriptor holds it.
	InlineData bool
	// DockerZstd means that a layer may have Docker's media type for zstd.
	DockerZstd bool
	// CountsDiffIDs means that a config must have one of diff_ids for each layer. Otherwise that depends on the storage.
	CountsDiffIDs bool
	// Schema1 means that Docker's first format of manifest is pulled. With SignedOnly, it must be served as the signed kind.
	Schema1, SignedOnly bool
	// Takes32Bit means that a 64-bit node also takes an image for the 32-bit processors of its family.
	Takes32Bit bool
	// ArchitectureAliases means that an index may call an architecture by another name than Go's, such as x86_64.
	ArchitectureAliases bool
}

var (
	// TokenFallbacks are the statuses after which containerd asks for a token by GET.
	TokenFallbacks = []int{400, 401, 404, 405}
	// DefaultConfigPaths are where containerd on Linux looks for a registry's directory.
	DefaultConfigPaths = []string{"/etc/containerd/certs.d", "/etc/docker/certs.d"}
	// Any is for a check that is about no node in particular. It takes content that is whole, and that some runtime takes.
	Any = Rules{
		Name: "a node", NestedIndexes: true, ChecksSizes: true, MixesTypes: true, InlineData: true, DockerZstd: true, CountsDiffIDs: true,
		Schema1: true, Takes32Bit: true, ArchitectureAliases: true,
	}
)

// The rules are from containerd's internal/cri/server/images, core/remotes/docker and cmd/containerd/server/config,
// and from CRI-O's server/image_pull.go and its library go.podman.io/image. Each is the one before it, with what has changed.
var (
	containerd16 = Rules{
		Name: "containerd 1.6", Family: Containerd, MirrorsGetLogin: true, PrefersBearer: true, TokenByPOST: true, TokenWithoutHeaders: true, ResolvesByHEAD: true,
		PlainAtLoopback: true, InlineTLS: true, LenientTOML: true, NeedsHostTable: true,
		ByContentType: true, ByListedType: true, NestedIndexes: true, ChecksSizes: true, MixesTypes: true, CountsDiffIDs: true,
		Schema1: true, SignedOnly: true, Takes32Bit: true, ArchitectureAliases: true,
	}
	containerd17        = containerd16.with("containerd 1.7", func(r *Rules) { r.InlineData = true })
	containerd1732      = containerd17.with("containerd 1.7.32 and later", func(r *Rules) { r.NeedsHostTable = false })
	containerd20Schema1 = containerd1732.with("containerd 2.0 with schema 1 turned on", func(r *Rules) {
		r.InlineTLS, r.LenientTOML, r.MergesImports, r.DockerZstd = false, false, true, true
	})
	containerd20 = containerd20Schema1.with("containerd 2.0", func(r *Rules) { r.Schema1 = false })
	containerd21 = containerd20.with("containerd 2.1", func(r *Rules) { r.TransferService, r.DialTimeout, r.TokenWithoutHeaders = true, true, false })
	containerd22 = containerd21.with("containerd 2.2 and later", func(r *Rules) { r.DefaultConfigPath, r.Referrers = true, true })

	crio        = Rules{Name: "CRI-O", Family: CRIO, ChallengeFromRoot: true, StaysWithHost: true, ShortNames: true, ByContentType: true, Schema1: true}
	crioSeeking = crio.with("CRI-O with a library that seeks blobs at later mirrors", func(r *Rules) { r.SeeksBlobs = true })
)

// versions gives the rules that a runtime may have, from one version on. The newest comes first.
var versions = []struct {
	family              Family
	major, minor, patch int
	rules               []Rules
}{
	{Containerd, 2, 2, 0, []Rules{containerd22}},
	{Containerd, 2, 1, 0, []Rules{containerd21}},
	{Containerd, 2, 0, 0, []Rules{containerd20, containerd20Schema1}},
	{Containerd, 1, 7, 32, []Rules{containerd1732}},
	{Containerd, 1, 7, 0, []Rules{containerd17}},
	{Containerd, 1, 6, 0, []Rules{containerd16}},
	{CRIO, 1, 37, 0, []Rules{crio, crioSeeking}},
	{CRIO, 1, 20, 0, []Rules{crio}},
}

// unversioned gives the rules for a family whose version is not known. The empty one is any runtime.
var unversioned = map[Family][]Rules{Containerd: {containerd22, containerd17}, CRIO: {crio, crioSeeking}, "": {containerd22, crio}}

// IsLocalhost reports whether containerd takes a host, which may have a port, to be on the node. A name below localhost is not.
func IsLocalhost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return name == "localhost" || net.ParseIP(name).IsLoopback()
}

func (r Rules) with(name string, change func(*Rules)) Rules {
	r.Name = name
	change(&r)
	return r
}

// RulesOf returns the rules that a runtime may have, the likeliest first. runtime is as a node reports it, such as
// "containerd://2.1.4-k3s1", or is a Family alone, or empty. The result is nil for a runtime whose rules are not known.
func RulesOf(runtime string) []Rules {
	family, version, _ := strings.Cut(runtime, "://")
	var major, minor, patch int
	if read, _ := fmt.Sscanf(strings.TrimPrefix(version, "v"), "%d.%d.%d", &major, &minor, &patch); read < 2 {
		return slices.Clone(unversioned[Family(family)])
	}
	for _, v := range versions {
		if v.family == Family(family) && slices.Compare([]int{major, minor, patch}, []int{v.major, v.minor, v.patch}) >= 0 {
			return slices.Clone(v.rules)
		}
	}
	return nil
}
