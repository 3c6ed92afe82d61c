package keychain_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/keychain"
)

func TestErrorText(t *testing.T) {
	run(t, "it tells the cause, each source and a hint, the same every time", func(t *testing.T) {
		tokens := 0
		chain := newChain(t, keychain.Options{},
			newStub("secrets", keychain.Normal, func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
				tokens++
				result, err := gives(5*time.Second, fmt.Sprintf("secret a/new=password%d", tokens))(ctx, req)
				result.Notes = []string{"secret a/old not found"}
				return result, err
			}),
			newStub("cloud", keychain.Optional, fails(keychain.ProviderDenied)))
		for range 40 {
			equal(t, "the text", chain.Try(t.Context(), app, accepting().attempt).Error(),
				"ProviderDenied: r.test/team/app: cloud: it broke; tried: secrets secret a/new: refused (401; secret a/old not found), "+
					"cloud: failed, anonymous: refused; hint: mend it")
			time.Sleep(time.Second)
		}
	})
	run(t, "a caller that leaves a retry is told the last failure", func(t *testing.T) {
		chain := newChain(t, keychain.Options{Timeout: 5 * time.Second}, newStub("cloud", keychain.Required, hangs))
		_, first := chain.Resolve(app)
		time.Sleep(time.Minute)
		_, err := chain.ResolveContext(within(t, time.Second), app)
		equal(t, "the text", err.Error(), first.Error())
	})
	run(t, "a refused password that ends in white space gets a hint", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, newStub("p", keychain.Normal, gives(time.Hour, "clean", "echoed=pw\n")))
		wantError(t, accepting("pw").try(t, chain, "clean", "pw\n", ""), keychain.Unauthorized, "hint: the password from echoed", "trailing newline")
	})
}

func TestNoSecretIsPrinted(t *testing.T) {
	const secret = "planted-password"
	run(t, "by any verb, JSON or log", func(t *testing.T) {
		credential := login("file=" + secret)
		chain := newChain(t, keychain.Options{}, newStub("p", keychain.Normal, gives(time.Hour, "file="+secret)))
		auth, _ := chain.Resolve(app)
		err := chain.Try(t.Context(), app, func(context.Context, keychain.Credential) error {
			return keychain.Refused(fmt.Errorf("bad password %s", secret))
		})
		trace := wantError(t, err, keychain.Unauthorized, "bad password [redacted]").Trace
		result := keychain.Result{Credentials: []keychain.Credential{credential}}
		var out bytes.Buffer
		for _, value := range []any{credential, &credential, result, keychain.Request{Previous: result}, auth, chain, trace, err, chain.Status()} {
			fmt.Fprintf(&out, "%v %+v %#v %s %q", value, value, value, value, value)
			_ = json.NewEncoder(&out).Encode(value)
			slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
			slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		}
		if strings.Contains(out.String(), secret) {
			t.Errorf("the secret is in:\n%s", &out)
		}
	})
}

func TestReasons(t *testing.T) {
	for reason, transient := range map[keychain.Reason]bool{
		"InvalidReference": false, "NotFound": false, "Unauthorized": false, "TLSFailure": false, "ProviderDenied": false,
		"InvalidConfig": false, "PartitionMismatch": false, "ProviderExcluded": false, "Canceled": false,
		"RateLimited": true, "DNSFailure": true, "RegistryUnavailable": true, "ProviderTimeout": true, "ProviderUnavailable": true, "ProviderThrottled": true,
	} {
		err := fmt.Errorf("reconciling: %w", &keychain.Error{Reason: reason})
		equal(t, "ReasonOf", keychain.ReasonOf(err), reason)
		equal(t, string(reason)+" is transient", keychain.Transient(err), transient)
	}
	for err, want := range map[error]keychain.Reason{
		nil: "", errors.New("other"): "", context.Canceled: keychain.Canceled,
		&transport.Error{StatusCode: 404}: keychain.NotFound, &transport.Error{StatusCode: 403}: keychain.Unauthorized,
		&transport.Error{StatusCode: 429}: keychain.RateLimited, &transport.Error{StatusCode: 502}: keychain.RegistryUnavailable,
	} {
		equal(t, fmt.Sprint("ReasonOf ", err), keychain.ReasonOf(err), want)
	}
	noError(t, keychain.Refused(nil))
}
