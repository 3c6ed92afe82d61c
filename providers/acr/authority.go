package acr

import (
	"cmp"
	"net/url"
	"os"
	"strings"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// An authority is an instance of Entra ID. The zero value means that none is named.
type authority struct {
	url   string
	cloud string // "" if it is not one of cloudhost.AzureClouds
}

func authorityOf(c cloudhost.AzureCloud) authority {
	return authority{"https://" + c.Authority + "/", c.Name}
}

func (a authority) orPublic() authority { return cmp.Or(a, authorityOf(cloudhost.AzureClouds[0])) }

// authorityFromEnv returns the authority in AZURE_AUTHORITY_HOST, or else that of the
// cloud in the older AZURE_ENVIRONMENT. Programs also use the second for other things,
// such as "staging", so a value that names no cloud is ignored.
func authorityFromEnv() (authority, *keychain.Error) {
	value := strings.TrimSpace(os.Getenv("AZURE_AUTHORITY_HOST"))
	if value == "" {
		if c, ok := cloudhost.AzureCloudNamed(os.Getenv("AZURE_ENVIRONMENT")); ok {
			return authorityOf(c), nil
		}
		return authority{}, nil
	}
	if !strings.Contains(value, "://") {
		value = "https://" + value
	}
	u, err := url.Parse(value)
	if err != nil || u.Scheme != "https" || u.Host == "" {
		return authority{}, cloud.Invalid("AZURE_AUTHORITY_HOST is not an https URL", "")
	}
	for _, c := range cloudhost.AzureClouds {
		if strings.EqualFold(u.Hostname(), c.Authority) {
			return authority{value, c.Name}, nil
		}
	}
	return authority{url: value}, nil
}
