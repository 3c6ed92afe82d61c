//go:build !disable_aws && !disable_gcp && !disable_pullsecrets && !disable_dockerconfig

package main

import (
	"strings"
	"testing"
)

func TestTour(t *testing.T) {
	var out strings.Builder
	if err := run(&out); err != nil {
		t.Error(err)
	}
	rest := out.String()
	for _, want := range []string{
		"config.json: accepted", "secret team-a/old: refused", "secret team-a/new: accepted", "secret team-b/old not found",
		"Incident A", "anonymous: accepted", "degraded=true", "gcp: ProviderTimeout", "With FailFast", "ProviderTimeout", "degraded=false", "service account: accepted",
		"Incident B", "hop limit", "IRSA", "Requests to IMDS: 0",
		"Incident C", "skipped: ko.local/cmd/queue:abc", "DNSFailure", "skip list",
		"Incident D", "PartitionMismatch", "can rewrite this registry", "Requests to STS and ECR: 0", "amazonaws.com.cn/app@sha256:",
		"The cure for incident D", oregon + "/app@sha256:", "answered by " + beijing, "arn:aws-cn:", ": accepted", "Requests to us-west-2: 0",
		"Incident E", `no tag "v2"`, "near it: [v1]", `no repository "ap"`, "degraded=false", "Tokens fetched: 1",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("want %q, in its place, in:\n%s", want, &out)
		}
	}
}
