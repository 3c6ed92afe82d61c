package cloudhost

import (
	"slices"
	"strings"
)

// An ECRHost is what the host name of an ECR registry says about it. That decides
// which AWS endpoint issues the registry's tokens.
type ECRHost struct {
	Partition, Region string
	FIPS, Public      bool
}

// A partition is a group of AWS regions with its own identities and domain names.
// See
// https://docs.aws.amazon.com/whitepapers/latest/aws-fault-isolation-boundaries/partitions.html.
type partition struct {
	name                    string
	regionPrefixes          []string // a region is named PREFIX-WORD-NUMBER, as in us-gov-west-1
	suffix, dualStackSuffix string   // the domains of its IPv4 and dual-stack hosts; "" if it has none
	hasFIPS                 bool
}

var partitions = [...]partition{
	{"aws", []string{"us", "eu", "ap", "sa", "ca", "me", "af", "il", "mx"}, "amazonaws.com", "on.aws", true},
	{"aws-us-gov", []string{"us-gov"}, "amazonaws.com", "on.aws", true},
	{"aws-cn", []string{"cn"}, "amazonaws.com.cn", "on.amazonwebservices.com.cn", false},
	{"aws-eusc", []string{"eusc-de"}, "amazonaws.eu", "", false},
	{"aws-iso", []string{"us-iso"}, "c2s.ic.gov", "", false},
	{"aws-iso-b", []string{"us-isob"}, "sc2s.sgov.gov", "", false},
	{"aws-iso-e", []string{"eu-isoe"}, "cloud.adc-e.uk", "", false},
	{"aws-iso-f", []string{"us-isof"}, "csp.hci.ic.gov", "", false},
}

// AWSPartition returns the name of the partition that region is in, or "" if the
// name fits no partition. It goes by the form of the name, so new regions work.
func AWSPartition(region string) string { return partitionOf(region).name }

// partitionOf returns the zero value for a name that fits no partition.
func partitionOf(region string) partition {
	words := strings.Split(region, "-")
	if n := len(words); n >= 3 && isNumber(words[n-1]) && isLabel(words[n-2]) && isLabel(region) {
		prefix := strings.Join(words[:n-2], "-")
		for _, p := range partitions {
			if slices.Contains(p.regionPrefixes, prefix) {
				return p
			}
		}
	}
	return partition{}
}

// ECR reports whether host is an ECR registry. Besides ECR Public, it accepts
// these forms, with the domains of the region's partition:
//
//	ACCOUNT.dkr.ecr[-fips].REGION.amazonaws.com
//	ACCOUNT.dkr-ecr[-fips].REGION.on.aws (dual-stack)
func ECR(host string) (ECRHost, bool) {
	if host == "public.ecr.aws" || host == "ecr-public.aws.com" {
		return ECRHost{Partition: "aws", Region: "us-east-1", Public: true}, true
	}
	account, rest, _ := strings.Cut(host, ".")
	rest, dotted := strings.CutPrefix(rest, "dkr.")
	service, rest, _ := strings.Cut(rest, ".")
	service, fips := strings.CutSuffix(service, "-fips")
	region, suffix, _ := strings.Cut(rest, ".")
	p := partitionOf(region)
	usual := dotted && service == "ecr"
	dualStack := (!dotted && service == "dkr-ecr") || (usual && p.name == "aws-cn") // China's are in use with both spellings
	inPartition := suffix != "" && ((usual && suffix == p.suffix) || (dualStack && suffix == p.dualStackSuffix))
	if len(account) != 12 || !isNumber(account) || !inPartition || (fips && !p.hasFIPS) {
		return ECRHost{}, false
	}
	return ECRHost{Partition: p.name, Region: region, FIPS: fips}, true
}
