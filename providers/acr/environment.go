package acr

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// A selection says which kinds of source may be asked.
type selection struct {
	environment, workload, managed, az, azd bool
}

// selectionFromEnv reads AZURE_TOKEN_CREDENTIALS. See
// https://learn.microsoft.com/azure/developer/go/sdk/authentication/credential-chains.
func selectionFromEnv() (selection, *keychain.Error) {
	const hint = "set it to prod, dev, EnvironmentCredential, WorkloadIdentityCredential, ManagedIdentityCredential, AzureCLICredential or AzureDeveloperCLICredential"
	value := strings.TrimSpace(os.Getenv("AZURE_TOKEN_CREDENTIALS"))
	switch strings.ToLower(value) {
	case "":
		return selection{environment: true, workload: true, managed: true, az: true, azd: true}, nil
	case "prod":
		return selection{environment: true, workload: true, managed: true}, nil
	case "dev":
		return selection{az: true, azd: true}, nil
	case "environmentcredential":
		return selection{environment: true}, nil
	case "workloadidentitycredential":
		return selection{workload: true}, nil
	case "managedidentitycredential":
		return selection{managed: true}, nil
	case "azureclicredential":
		return selection{az: true}, nil
	case "azuredeveloperclicredential":
		return selection{azd: true}, nil
	}
	return selection{}, cloud.Invalid(fmt.Sprintf("AZURE_TOKEN_CREDENTIALS is %q, which names no supported credential", scrub.Name(value)), hint)
}

// defaultSources returns the sources of DefaultAzureCredential that this process has,
// in its order. That type itself is not used: it makes callers wait regardless of
// their contexts, and keeps for good the first source that works.
func (p *provider) defaultSources() ([]source, error) {
	selected, invalid := selectionFromEnv()
	if invalid != nil {
		return nil, invalid
	}
	home, badAuthority := authorityFromEnv()
	var sources []source
	if badAuthority != nil {
		sources = append(sources, brokenSource(badAuthority))
	} else {
		sources = p.appSources(selected, home)
	}

	tools := installedTools(selected, home)
	clientID, isSet := os.LookupEnv("AZURE_CLIENT_ID")
	managed := managedIdentity{provider: p, selector: clientID, home: home, required: selected == selection{managed: true}, hasFallback: len(tools) > 0}
	switch {
	case !selected.managed:
		sources = slices.Concat(sources, tools)
	case isSet && clientID == "": // DefaultAzureCredential then skips the managed identity, so the tools come first
		sources = slices.Concat(sources, tools, []source{managed.source()})
	default:
		sources = slices.Concat(sources, []source{managed.source()}, tools)
	}
	if len(sources) == 0 {
		return nil, cloud.Invalid("AZURE_TOKEN_CREDENTIALS selects no credential that this process has", "set that credential's variables or install its tool, or unset AZURE_TOKEN_CREDENTIALS")
	}
	return sources, nil
}

// appSources returns a source for each secret, certificate or token in the environment.
func (p *provider) appSources(selected selection, home authority) (sources []source) {
	base := app{authority: home, transport: p.opts.Transport, tenant: os.Getenv("AZURE_TENANT_ID"), client: os.Getenv("AZURE_CLIENT_ID")}
	add := func(kindSelected bool, variable string, set func(a *app, value string)) {
		value := os.Getenv(variable)
		switch a := base; {
		case !kindSelected || value == "":
		case a.tenant == "" || a.client == "":
			sources = append(sources, brokenSource(cloud.Invalid(variable+" is set without both AZURE_TENANT_ID and AZURE_CLIENT_ID",
				"set both; with workload identity, annotate the ServiceAccount with azure.workload.identity/client-id")))
		default:
			set(&a, value)
			sources = append(sources, a.source())
		}
	}
	add(selected.environment, "AZURE_CLIENT_SECRET", func(a *app, secret string) { a.secret = secret })
	add(selected.environment, "AZURE_CLIENT_CERTIFICATE_PATH", func(a *app, path string) {
		a.certPath, a.certPassword = path, cmp.Or(os.Getenv("AZURE_CLIENT_CERTIFICATE_PASSWORD"), os.Getenv("AZURE_CERTIFICATE_PASSWORD"))
	})
	add(selected.workload, "AZURE_FEDERATED_TOKEN_FILE", func(a *app, path string) {
		a.assertion = func(context.Context) (string, error) { return cloud.ReadToken(path) }
	})

	// These are the variables of the go-autorest SDK, and of helpers built on it.
	// DefaultAzureCredential ignores them, so a stale one must not end the search.
	add(selected.environment, "AZURE_CERTIFICATE_PATH", func(a *app, path string) {
		a.certPath, a.certPassword, a.optional = path, os.Getenv("AZURE_CERTIFICATE_PASSWORD"), true
	})
	add(selected.workload, "AZURE_FEDERATED_TOKEN", func(a *app, token string) {
		a.assertion, a.optional = func(context.Context) (string, error) { return strings.TrimSpace(token), nil }, true
	})

	if selected.environment && base.tenant != "" && os.Getenv("AZURE_USERNAME") != "" && os.Getenv("AZURE_PASSWORD") != "" {
		sources = append(sources, brokenSource(cloud.Invalid("AZURE_USERNAME and AZURE_PASSWORD are not supported, since Azure has deprecated that way to log in",
			"use a client secret or workload identity, or run az login")))
	}
	return sources
}
