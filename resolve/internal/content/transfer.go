package content

import (
	"encoding/json"

	"github.com/ctxchain/ctxchain/keychain"
)

// This file has what containerd's transfer service demands of an index, beyond what its other way to pull does.

func (c *Image) isForVeryProcessor(d descriptor) bool {
	return c.Node != nil && d.Platform != nil && cpuOf(*d.Platform) == cpuOf(*c.Node)
}

// checkTwins checks the further entries that the transfer service pulls, such as a copy with another compression.
func (c *Image) checkTwins(entries []descriptor) *keychain.Error {
	for _, d := range entries {
		if !c.Rules.TransferService || !c.isForVeryProcessor(d) || d.Platform.OSVersion != "" {
			continue
		}
		entry, failure := c.fetch(d)
		if failure == nil && !isArtifact(entry) {
			_, failure = c.follow(entry, d.Platform)
		}
		if failure != nil {
			failure.Message += "; that is a further entry for " + platformName(d.Platform) + ", which the transfer service of " + c.Rules.Name + " pulls too"
			return c.byTransferService(failure)
		}
	}
	return nil
}

// isArtifact recognises what a runtime does not unpack, such as the index that SOCI lists beside an image.
func isArtifact(m Manifest) bool {
	var fields struct{ Config descriptor }
	return json.Unmarshal(m.Body, &fields) == nil && fields.Config.Digest != "" && !fields.Config.MediaType.IsConfig()
}

// byTransferService is for a failure that a pull without that service would not have.
func (c *Image) byTransferService(failure *keychain.Error) *keychain.Error {
	if c.MayPullLocally {
		c.Doubt = "a setting in containerd's config.toml may turn its transfer service off, and that file was not given"
	}
	return failure
}
