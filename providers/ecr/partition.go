package ecr

import (
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
)

// mismatch returns a PartitionMismatch failure if the named identity's partition
// and the registry's are both known, and differ.
func (f *fetch) mismatch(name, partition string) *keychain.Error {
	if partition == "" || f.target.Partition == "" || partition == f.target.Partition {
		return nil
	}
	return &keychain.Error{
		Reason:   keychain.PartitionMismatch,
		Message:  fmt.Sprintf("%s is in partition %s, and the registry's region %s is in partition %s", name, partition, f.target.Region, f.target.Partition),
		Hint:     "use a pull secret, or a copy in the identity's partition, to which resolve.Options.Hosts can rewrite this registry",
		HintKind: hint.RewriteToPartition,
	}
}

// homeMismatch is like mismatch, with the partition of the home region.
func (f *fetch) homeMismatch(name string) *keychain.Error {
	e := f.mismatch(name, cloudhost.AWSPartition(f.config.Region))
	if e != nil {
		e.Hint += "; the partition was taken from the region " + scrub.Name(f.config.Region)
	}
	return e
}

// checkKeys refuses to send keys to another partition than the one that issued them.
//
// Keys do not say which that is. Those from the machine's own metadata service, or
// from STS, are for the partition of the home region. Static keys and those from
// credential_process may be for any, whatever region is set, so they always pass.
func (f *fetch) checkKeys(id identity, keys aws.Credentials) *keychain.Error {
	switch keys.Source {
	case ec2rolecreds.ProviderName, endpointcreds.ProviderName, stscreds.ProviderName, stscreds.WebIdentityProviderName:
		if id.partition == "" {
			return f.homeMismatch(id.name)
		}
	}
	return nil
}

// partitionOfARN returns the partition in an ARN, or "" if arn is not one.
func partitionOfARN(arn string) string {
	if parts := strings.SplitN(arn, ":", 3); len(parts) == 3 && parts[0] == "arn" {
		return parts[1]
	}
	return ""
}
