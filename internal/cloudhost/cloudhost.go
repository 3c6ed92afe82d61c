// Package cloudhost recognises the registries of AWS, Google Cloud and Azure by
// host name, without any I/O. A host that matches will be sent a cloud token, so
// matching is strict: it compares whole DNS labels, never substrings.
//
// Hosts must be in the form that regname.Host returns.
package cloudhost

import (
	"regexp"
	"strings"
)

// label is one DNS label in lower case: https://www.rfc-editor.org/rfc/rfc1123#section-2.1.
const label = `[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?`

var (
	googleHost = regexp.MustCompile(`^(?:(?:` + label + `\.)?gcr\.io|` + label + `-docker\.pkg\.dev|docker\.` + label + `\.rep\.pkg\.dev)$`)
	acrName    = regexp.MustCompile(`^` + label + `(?:\.` + label + `\.geo)?$`)
)

// Google reports whether host is gcr.io or Artifact Registry.
func Google(host string) bool { return googleHost.MatchString(host) }

// An AzureCloud describes one of Azure's clouds. Each has its own registries and
// identities, and a token from one is not valid in another.
type AzureCloud struct {
	Name      string // as azure.json spells it
	Suffix    string // how its registries' host names end
	Authority string // the host at which Entra ID issues its tokens
	ARM       string // the audience of tokens for Azure Resource Manager
}

// AzureClouds lists the clouds, the public one first.
var AzureClouds = [...]AzureCloud{
	{"AzurePublicCloud", ".azurecr.io", "login.microsoftonline.com", "https://management.core.windows.net/"},
	{"AzureChinaCloud", ".azurecr.cn", "login.chinacloudapi.cn", "https://management.core.chinacloudapi.cn/"},
	{"AzureUSGovernmentCloud", ".azurecr.us", "login.microsoftonline.us", "https://management.core.usgovcloudapi.net/"},
}

// AzureCloudNamed returns the cloud with this name, in any letter case. It accepts
// the names in azure.json, with or without the final "Cloud", and those that az uses.
func AzureCloudNamed(name string) (AzureCloud, bool) {
	name = strings.TrimSpace(name)
	if strings.EqualFold(name, "AzureCloud") {
		return AzureClouds[0], true
	}
	for _, cloud := range AzureClouds {
		if strings.EqualFold(cloud.Name, name) || strings.EqualFold(cloud.Name, name+"Cloud") {
			return cloud, true
		}
	}
	return AzureCloud{}, false
}

// ACR reports whether host is an Azure Container Registry, and in which cloud. It
// accepts NAME.azurecr.io and the regional NAME.REGION.geo.azurecr.io, and the
// same forms in the other clouds.
func ACR(host string) (AzureCloud, bool) {
	for _, cloud := range AzureClouds {
		if rest, ok := strings.CutSuffix(host, cloud.Suffix); ok {
			return cloud, acrName.MatchString(rest)
		}
	}
	return AzureCloud{}, false
}
