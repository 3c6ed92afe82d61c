package acr

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ctxchain/ctxchain/internal/child"
	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
	"github.com/ctxchain/ctxchain/providers/internal/program"
)

// A tool is a command-line tool that gives tokens for the account it is logged in to.
// The SDK's credentials for these are not used. They quote the tool's output in
// errors, and leave its children running.
type tool struct {
	name   string
	login  string // the command that logs in, which the tool names when it has no account
	byHand string // the command that shows why it fails
	cloud  string
	args   func(resource) []string
}

// installedTools returns a source for each selected tool that is on PATH.
func installedTools(selected selection, home authority) (sources []source) {
	add := func(t tool) {
		if path, err := exec.LookPath(t.name); err == nil {
			sources = append(sources, source{name: t.name + "'s account", token: func(ctx context.Context, res resource) (entraToken, *miss) {
				return t.token(ctx, path, res)
			}})
		}
	}
	if selected.az {
		add(tool{
			name: "az", login: "az login", byHand: "az account get-access-token", cloud: cmp.Or(home.cloud, azCloud(), home.orPublic().cloud),
			args: func(res resource) []string {
				return []string{"account", "get-access-token", "-o", "json", "--resource", string(res)}
			},
		})
	}
	if selected.azd {
		add(tool{
			name: "azd", login: "azd auth login", byHand: "azd auth token", cloud: cmp.Or(home.cloud, azdCloud(), home.orPublic().cloud),
			args: func(res resource) []string {
				return []string{"auth", "token", "-o", "json", "--no-prompt", "--scope", tokenRequest(res).Scopes[0]}
			},
		})
	}
	return sources
}

// token runs the tool at path. As in DefaultAzureCredential, the search goes on after any failure.
func (t tool) token(ctx context.Context, path string, res resource) (entraToken, *miss) {
	out, err := child.Command{Path: path, Args: t.args(res)}.Run(ctx)
	mentions := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(out.Stderr, []byte(text)) })
	}
	switch {
	case err == nil:
	case mentions("AADSTS", "AudienceNotSupported", "not a supported MSI token audience"):
		failure := &keychain.Error{Reason: keychain.ProviderDenied, Message: "Entra ID refuses " + t.name + "'s login", Hint: "run " + t.login}
		return entraToken{}, &miss{failure: failure, unavailable: true, mayHaveARM: true}
	case mentions(t.login, "not logged in"):
		return entraToken{}, &miss{absent: &cloud.Absent{Note: t.name + " is not logged in", Slow: true}}
	default:
		ranToEnd := ctx.Err() == nil && !errors.Is(err, child.ErrCannotStart) && !errors.Is(err, child.ErrTooMuch)
		return entraToken{}, &miss{failure: cloud.ProgramFailure(t.name, err, t.byHand), unavailable: true, mayHaveARM: ranToEnd}
	}

	var printed struct {
		AccessToken, Tenant string // az
		ExpiresAt           int64  `json:"expires_on"` // az, from version 2.54
		Token, ExpiresOn    string // azd
	}
	if textfile.JSON(out.Stdout, &printed) != nil || cmp.Or(printed.AccessToken, printed.Token) == "" {
		return entraToken{}, &miss{failure: cloud.ProgramFailure(t.name, program.ErrBadOutput, t.byHand), unavailable: true}
	}
	token := entraToken{value: cmp.Or(printed.AccessToken, printed.Token), identity: t.name + "'s account", tenant: printed.Tenant, cloud: t.cloud}
	token.expires, _ = time.Parse(time.RFC3339, printed.ExpiresOn) // without an expiry, the token is used once
	if printed.ExpiresAt != 0 {
		token.expires = time.Unix(printed.ExpiresAt, 0)
	}
	return token, nil
}

// azCloud returns the cloud that "az cloud set" has chosen, or "". az keeps it as
// the name in the [cloud] section of its configuration. See
// https://learn.microsoft.com/cli/azure/azure-cli-configuration.
func azCloud() string {
	home, _ := os.UserHomeDir() // without one, no file is found
	config, _ := textfile.Read(filepath.Join(cmp.Or(os.Getenv("AZURE_CONFIG_DIR"), filepath.Join(home, ".azure")), "config"))
	_, section, _ := strings.Cut(string(config), "[cloud]")
	section, _, _ = strings.Cut(section, "\n[")
	name := os.Getenv("AZURE_CLOUD_NAME")
	for line := range strings.Lines(section) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "name" {
			name = cmp.Or(name, value)
		}
	}
	c, _ := cloudhost.AzureCloudNamed(name)
	return c.Name
}

// azdCloud returns the cloud that "azd config set cloud.name" has chosen, or "". See
// https://learn.microsoft.com/azure/developer/azure-developer-cli/sovereign-clouds.
func azdCloud() string {
	home, _ := os.UserHomeDir() // without one, no file is found
	data, _ := textfile.Read(filepath.Join(cmp.Or(os.Getenv("AZD_CONFIG_DIR"), filepath.Join(home, ".azd")), "config.json"))
	var config struct{ Cloud struct{ Name string } }
	_ = textfile.JSON(data, &config) // azd itself reports a damaged file
	c, _ := cloudhost.AzureCloudNamed(config.Cloud.Name)
	return c.Name
}
