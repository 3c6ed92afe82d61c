package gcp

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/ctxchain/ctxchain/internal/child"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
	"github.com/ctxchain/ctxchain/providers/internal/program"
)

var (
	errNoGcloud  = errors.New("gcloud is not on PATH")
	errLoggedOut = errors.New("gcloud is not logged in")
)

// fromGcloud gets the token of gcloud's active account. If there is no such
// account, the error is errNoGcloud or errLoggedOut.
func fromGcloud(ctx context.Context) (keychain.Credential, error) {
	const byHand = "gcloud auth print-access-token"
	path, err := exec.LookPath("gcloud")
	if err != nil {
		return keychain.Credential{}, errNoGcloud
	}
	out, err := child.Command{
		Path: path,
		Args: []string{"config", "config-helper", "--force-auth-refresh", "--format=json(credential)"},
		Env:  []string{"CLOUDSDK_CORE_DISABLE_PROMPTS=1"},
	}.Run(ctx)
	switch {
	case err == nil:
	case bytes.Contains(out.Stderr, []byte("active account")):
		return keychain.Credential{}, errLoggedOut
	case bytes.Contains(out.Stderr, []byte("invalid_grant")), bytes.Contains(out.Stderr, []byte("Reauthentication")):
		return keychain.Credential{}, &keychain.Error{Reason: keychain.ProviderDenied, Message: "gcloud's login has lapsed", Hint: "run gcloud auth login"}
	default:
		return keychain.Credential{}, cloud.ProgramFailure("gcloud", err, byHand)
	}
	var answer struct {
		Credential struct {
			AccessToken string    `json:"access_token"`
			Expiry      time.Time `json:"token_expiry"`
		}
	}
	if textfile.JSON(out.Stdout, &answer) != nil || answer.Credential.AccessToken == "" {
		return keychain.Credential{}, cloud.ProgramFailure("gcloud", program.ErrBadOutput, byHand)
	}
	return login("gcloud's account", answer.Credential.AccessToken, answer.Credential.Expiry), nil
}
