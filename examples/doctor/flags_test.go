package main

import (
	"fmt"
	"strings"
	"testing"
)

// internal/test/e2e runs the whole program against the real API server and registry.
func TestArguments(t *testing.T) {
	for args, want := range map[string]string{
		"nginx -json team/app":                  `pod "" images [nginx team/app] in a cluster false`,
		"pods/web-0 --namespace=shop":           `pod "web-0" images [] in a cluster true`,
		"-secret a,b docker.io/pod/app":         `pod "" images [docker.io/pod/app] in a cluster true`,
		"-n shop pod":                           `pod "" images [pod] in a cluster true`,
		"-n shop pod web-0":                     `pod "web-0" images [] in a cluster true`,
		"deployment.apps/web":                   `name one of the pods of "deployment.apps/web"`,
		"sts/web":                               `name one of the pods of "sts/web"`,
		"-local-logins nginx":                   "-local-logins has no effect without a pod",
		"po/web-0 -service-account builder":     "-service-account has no effect on a pod",
		"pod/web-0 nginx":                       "name one pod, or else images",
		"-n shop deployment/web":                `name one of the pods of "deployment/web"`,
		"-n shop":                               "usage: doctor",
		"nginx -no-such-flag pod/web-0 -n shop": "not defined: -no-such-flag",
	} {
		var out strings.Builder
		if o, err := parseArgs(strings.Fields(args), &out); err != nil {
			fmt.Fprint(&out, err)
		} else {
			fmt.Fprintf(&out, "pod %q images %v in a cluster %t", o.pod, o.images, o.inCluster())
		}
		if !strings.Contains(out.String(), want) {
			t.Errorf("doctor %s gives:\n%s\nwant %q", args, &out, want)
		}
	}
}
