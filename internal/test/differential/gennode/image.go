package gennode

import (
	"math/rand/v2"
	"strings"
)

const (
	// Hub is the name of Docker Hub in images and in configuration files.
	Hub = "docker.io"
	// HubAPI is the host that container runtimes contact for Docker Hub.
	HubAPI = "registry-1.docker.io"
	// HubIndex is the host that go-containerregistry contacts for Docker Hub.
	HubIndex = "index.docker.io"
)

// An Image is a reference to the image that a node pulls.
type Image struct {
	// Host is empty in a short name.
	Host, Repository string
	// At least one of Tag and Digest is set.
	Tag, Digest string
}

func (i Image) String() string {
	s := strings.TrimPrefix(i.Host+"/"+i.Repository, "/")
	if i.Tag != "" {
		s += ":" + i.Tag
	}
	if i.Digest != "" {
		s += "@" + i.Digest
	}
	return s
}

// Name returns the registry and repository as runtimes spell them, with "library/" for an official image.
func (i Image) Name() string {
	host := Usual(i.Host)
	if host != "" && host != Hub {
		return host + "/" + i.Repository
	}
	if !strings.Contains(i.Repository, "/") {
		return Hub + "/library/" + i.Repository
	}
	return Hub + "/" + i.Repository
}

// Usual returns a host in lower case, without port 443, and with Docker Hub as [Hub].
func Usual(host string) string {
	host = strings.TrimSuffix(strings.ToLower(host), ":443")
	if host == HubAPI || host == HubIndex {
		return Hub
	}
	return host
}

// respell returns, in percent of the calls, another name for the same host.
func respell(r *rand.Rand, percent int, host string) string {
	switch {
	case !chance(r, percent), strings.Contains(host, ":"):
		return host
	case host == Hub:
		return oneOf(r, HubAPI, HubIndex)
	default:
		return oneOf(r, host+":443", strings.ToUpper(host[:1])+host[1:])
	}
}

func generateImage(r *rand.Rand, registry string) Image {
	image := Image{Host: respell(r, 5, registry), Repository: oneOf(r, "app", "team/app", "team/app", "team/sub/app", "team-b/app"), Tag: "v1"}
	if image.Host == HubAPI { // In an image's name, no client gives this host its "library/".
		image.Host = HubIndex
	}
	if chance(r, 35) {
		image.Tag, image.Digest = "", digestOf(manifestFrom(""))
	}
	return image
}
