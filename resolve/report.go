package resolve

import (
	"github.com/ctxchain/ctxchain/keychain"
)

// A Report is what Check has learnt, whether or not a pull would work. It holds no
// secret. It names all the sources that were tried, so it is for the operator; a
// tenant's condition takes [keychain.TenantMessage] of the error.
type Report struct {
	// Image is what Digest returns, as far as it is known.
	Image Image `json:"image"`
	// Source names the credential that was accepted for the last part that the
	// registry let us ask about, or is "anonymous". It is empty if none was.
	Source string `json:"source,omitempty"`
	// Platforms are those on offer, without attestations.
	Platforms []string `json:"platforms,omitempty"`
	// Platform is the one of them that was checked.
	Platform string `json:"platform,omitempty"`
	// NearTags are a few tags that exist and resemble a missing one, the nearest first.
	NearTags []string `json:"nearTags,omitempty"`
	// Reads are in the order in which they were made.
	Reads []Read `json:"reads,omitempty"`
}

// A Read is the search for one part of an image.
type Read struct {
	Part Part `json:"part"`
	// Digest is empty for a tag that was not found.
	Digest string `json:"digest,omitempty"`
	// OK means that the last of Hosts gave the part.
	OK bool `json:"ok"`
	// Hosts are those that were asked, in order. None was if a policy blocked the read.
	Hosts []HostResult `json:"hosts,omitempty"`
}

// A Part is a kind of thing that a pull reads.
type Part string

// The parts.
const (
	PartManifest Part = "manifest" // the manifest or index that the image's name refers to
	PartEntry    Part = "entry"    // a manifest, or another index, that an index lists
	PartConfig   Part = "config"
	PartLayer    Part = "layer" // of which only the start is read
)

// A HostResult is what became of a read at one host.
type HostResult struct {
	Host   string `json:"host"`
	Mirror bool   `json:"mirror,omitempty"`
	// Trace lists the sources that were tried there.
	Trace keychain.Trace `json:"trace,omitempty"`
	// Reason and Message are empty if the host gave the part.
	Reason  keychain.Reason `json:"reason,omitempty"`
	Message string          `json:"message,omitempty"`
}
