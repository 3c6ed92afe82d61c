// Package cloudhost recognises the registries of AWS, Google Cloud and Azure by
// host name, without any I/O. A host that matches will be sent a cloud token, so
// matching is strict: it compares whole DNS labels, never substrings.
//
// Hosts must be in the form that regname.Host returns.
package cloudhost

import "strings"

// isLabel reports whether s is one DNS label in lower case. See
// https://www.rfc-editor.org/rfc/rfc1123#section-2.1.
func isLabel(s string) bool {
	return len(s) <= 63 && consistsOf(s, "abcdefghijklmnopqrstuvwxyz0123456789-") && s[0] != '-' && s[len(s)-1] != '-'
}

func isNumber(s string) bool { return consistsOf(s, "0123456789") }

// consistsOf reports whether s is not empty and has only characters from alphabet.
func consistsOf(s, alphabet string) bool { return s != "" && strings.Trim(s, alphabet) == "" }

// hasOneLabelBetween reports whether host is prefix, then one DNS label, then
// suffix.
func hasOneLabelBetween(host, prefix, suffix string) bool {
	host, hasPrefix := strings.CutPrefix(host, prefix)
	host, hasSuffix := strings.CutSuffix(host, suffix)
	return hasPrefix && hasSuffix && isLabel(host)
}

// Google reports whether host is gcr.io or Artifact Registry.
func Google(host string) bool {
	return host == "gcr.io" || hasOneLabelBetween(host, "", ".gcr.io") ||
		hasOneLabelBetween(host, "", "-docker.pkg.dev") || hasOneLabelBetween(host, "docker.", ".rep.pkg.dev")
}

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
	name = strings.Replace(strings.ToLower(strings.TrimSpace(name)), "azurecloud", "azurepubliccloud", 1)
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
			registry, region, regional := strings.Cut(rest, ".")
			return cloud, isLabel(registry) && (!regional || hasOneLabelBetween(region, "", ".geo"))
		}
	}
	return AzureCloud{}, false
}
