package main

import (
	"fmt"
	"strings"
	"testing"
)

// internal/test/e2e runs the whole program against the real API server and registry.
func TestArguments(t *testing.T) {
	for args, want := range map[string]string{
		"nginx -json team/app node":           `[] images [nginx team/app node] in a cluster false`,
		"pods/web-0 --namespace=shop":         `[pod/web-0] images [] in a cluster true`,
		"-secret a,b docker.io/pod/app":       `[] images [docker.io/pod/app] in a cluster true`,
		"-n shop pod web-0 web-1":             `[pod/web-0 pod/web-1] images []`,
		"deployment.apps/web sts/db cj/x":     `[deployment/web statefulset/db cronjob/x] images []`,
		"Deployment web":                      `[deployment/web] images []`,
		"pods":                                `[pod/] images []`,
		"-n shop":                             `[pod/] images []`,
		"-A":                                  `[pod/] images []`,
		"deploy -l app=web -ojson":            `[deployment/] images []`,
		"pod.example/app:v1 config.json:v1":   `[] images [pod.example/app:v1 config.json:v1]`,
		"help":                                "usage: doctor",
		"":                                    "name a pod, a workload",
		"deploy.yaml":                         "put -f before it",
		"./manifests":                         "put -f before it",
		"get pods":                            `"get" names no pod or workload`,
		"svc/web":                             `"svc/web" names no pod or workload`,
		"nginx pods":                          `"pods" names no pod or workload`,
		"-local-logins nginx":                 "-local-logins has no effect without a pod",
		"po/web-0 -service-account builder":   "-service-account has no effect on a pod",
		"pod/web-0 nginx":                     "name pods and workloads, or else images",
		"-A pod/web-0":                        "-A and -l choose the pods",
		"-f a.yaml nginx":                     "with -f, name nothing else",
		"-o wide nginx":                       "the only format is json",
		"nginx -no-such-flag pod/web -n shop": "not defined: -no-such-flag",
	} {
		var out strings.Builder
		if o, err := parseArgs(strings.Fields(args), &out, &out); err != nil {
			fmt.Fprint(&out, err)
		} else {
			var objects []string
			for _, object := range o.objects {
				objects = append(objects, object.kind.name+"/"+object.name)
			}
			fmt.Fprintf(&out, "%v images %v in a cluster %t", objects, o.images, o.inCluster())
		}
		if !strings.Contains(out.String(), want) {
			t.Errorf("doctor %s gives:\n%s\nwant %q", args, &out, want)
		}
	}
}

func TestABadFlagGivesOneLine(t *testing.T) {
	var out strings.Builder
	if code := run(t.Context(), []string{"-namespce", "shop"}, nil, &out, &out); code != 2 || strings.Count(out.String(), "\n") != 1 {
		t.Errorf("the exit code is %d, with:\n%s", code, &out)
	}
}
