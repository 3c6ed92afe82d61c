package ecr

import (
	"cmp"
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ctxchain/ctxchain/internal/child"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
	"github.com/ctxchain/ctxchain/providers/internal/program"
)

// process returns the identity that a profile's credential_process gives. See
// https://docs.aws.amazon.com/sdkref/latest/guide/feature-process-credentials.html.
//
// The SDK's provider is not used. It always shares our standard input and standard
// error with the program, leaves the program's children running, and quotes its
// output in errors.
func (f *fetch) process(profile, line string) identity {
	name := "the credential_process of " + profile
	return identity{name: name, prompts: f.terminal != nil, get: func(ctx context.Context) (aws.Credentials, error) {
		command := child.Shell(line)
		command.Terminal = f.terminal
		out, err := command.Run(ctx)
		keys, ok := parseKeys(out.Stdout)
		if err == nil && !ok {
			err = program.ErrBadOutput
		}
		if err != nil {
			return aws.Credentials{}, cloud.ProgramFailure(name, err, "that command")
		}
		return keys, nil
	}}
}

func parseKeys(output []byte) (aws.Credentials, bool) {
	var k struct{ AccessKeyID, SecretAccessKey, SessionToken, Token, Expiration string }
	err := textfile.JSON(output, &k)
	expires, _ := time.Parse(time.RFC3339, k.Expiration) // without one, the keys are reused only briefly
	keys := aws.Credentials{
		AccessKeyID: k.AccessKeyID, SecretAccessKey: k.SecretAccessKey, SessionToken: cmp.Or(k.SessionToken, k.Token),
		CanExpire: !expires.IsZero(), Expires: expires,
	}
	return keys, err == nil && keys.HasKeys()
}
