package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A kind is a resource that is a pod, or makes pods.
type kind struct{ name, short, group string }

var (
	pods  = kind{"pod", "po", ""}
	kinds = []kind{
		pods, {"replicationcontroller", "rc", ""}, {"job", "job", "batch"}, {"cronjob", "cj", "batch"},
		{"deployment", "deploy", "apps"}, {"statefulset", "sts", "apps"}, {"daemonset", "ds", "apps"}, {"replicaset", "rs", "apps"},
	}
)

// kindOf knows kubectl's spellings, such as deploy, Deployments and deployment.apps.
func kindOf(word string) (kind, bool) {
	name, group, _ := strings.Cut(strings.ToLower(word), ".")
	i := slices.IndexFunc(kinds, func(k kind) bool {
		return slices.Contains([]string{k.name, k.name + "s", k.short}, name) && slices.Contains([]string{"", k.group, "v1." + k.group}, group)
	})
	return kinds[max(i, 0)], i >= 0
}

// An object is one of a kind, or all of them if it has no name.
type object struct {
	kind
	name string
}

// These are words of kubectl's, which are far likelier a slip than an image on Docker Hub.
var (
	otherKind = regexp.MustCompile(`(?i)^(all|(svc|ns|cm|sa|services?|secrets?|namespaces?|configmaps?|serviceaccounts?|nodes)(/.*)?|(no|node)/.*)$`)
	verb      = regexp.MustCompile(`^(get|describe|logs|apply|check|list|version|help|doctor|kubectl)$`)
	manifest  = regexp.MustCompile(`(?i)^[^:@]*\.(ya?ml|json)$|^(-|\.|\.{0,2}/.*)$`)
)

// parseWords takes the arguments for objects, as kubectl would, or else for images.
func parseWords(words []string) (objects []object, images []string, _ error) {
	if len(words) == 0 {
		return nil, nil, nil
	}
	if k, ok := kindOf(words[0]); ok {
		for _, name := range words[1:] {
			objects = append(objects, object{k, name})
		}
		if objects == nil {
			objects = []object{{kind: k}}
		}
		return objects, nil, nil
	}
	const asImage = "; for an image of that name, write docker.io/ before it"
	for _, word := range words {
		first, name, _ := strings.Cut(word, "/")
		k, isKind := kindOf(first)
		switch {
		case isKind && name != "":
			objects = append(objects, object{k, name})
		case manifest.MatchString(word):
			return nil, nil, fmt.Errorf("%q looks like a file; to check its pods, put -f before it", word)
		case isKind, otherKind.MatchString(word), verb.MatchString(word):
			return nil, nil, fmt.Errorf("%q names no pod or workload, such as pod/NAME or deploy/NAME%s", word, asImage)
		default:
			images = append(images, word)
		}
	}
	if objects != nil && images != nil {
		return nil, nil, errors.New("name pods and workloads, or else images")
	}
	return objects, images, nil
}
