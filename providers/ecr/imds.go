package ecr

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

const (
	instanceRole = "the instance role"
	podRoleHint  = "give the pod a role with IRSA or EKS Pod Identity"
)

// The limits that the SDK's own IMDS client has. It applies them only to its own
// transport, and to a context that has no deadline, so they are repeated here.
const (
	imdsConnect   = 250 * time.Millisecond
	imdsAnswer    = 500 * time.Millisecond
	imdsPause     = time.Second
	imdsOperation = 5 * time.Second
	imdsTries     = 3
)

// instance returns the identity that the EC2 instance metadata service (IMDS) gives.
// named says whether the profile asks for it. See
// https://docs.aws.amazon.com/AWSEC2/latest/UserGuide/configuring-instance-metadata-service.html.
func (f *fetch) instance(named bool) identity {
	return identity{name: instanceRole, get: func(ctx context.Context) (aws.Credentials, error) {
		if f.env.EC2IMDSClientEnableState == imds.ClientDisabled {
			return aws.Credentials{}, &cloud.Absent{Note: "no AWS identity is configured, and AWS_EC2_METADATA_DISABLED is set"}
		}
		r := &imdsRead{
			fetch: f, client: cloud.NewMetadata(f.opts.MetadataTransport), unanswered: map[string]int{},
			configured: named || cmp.Or(f.env.EC2IMDSEndpoint, f.profile.EC2IMDSEndpoint) != "",
		}
		defer r.client.Close()
		keys, failed := cloud.Call(ctx, r.send, r.read)
		if failed != nil {
			return keys, r.explain(failed)
		}
		return keys, nil
	}}
}

// An imdsRead gets the instance's keys once. The SDK makes the requests, one at a
// time. An imdsRead watches them, to tell three things apart that the SDK reports
// alike: a machine that is not on AWS, a hop limit of 1, and a broken IMDS.
type imdsRead struct {
	*fetch
	client     *cloud.Client
	sdk        *imds.Client
	configured bool // a variable or the profile says that there is an IMDS

	unanswered map[string]int // for each path, how many requests got no response
	token      cloud.Answer   // the answer to the last request for a session token
	wantsToken bool           // a request without a token got 401
	pause      time.Duration  // before the next retry
	listed     bool           // IMDS has named the instance's role
	hasKeys    bool           // only the region is left to ask for
}

// expected reports whether anything says that this machine has an IMDS.
func (r *imdsRead) expected() bool { return r.configured || r.seenIMDS.Load() }

// read is the operation for cloud.Call. It also asks for the instance's region.
func (r *imdsRead) read(ctx context.Context, client *http.Client) (aws.Credentials, error) {
	r.sdk = imds.NewFromConfig(r.config, func(o *imds.Options) {
		o.HTTPClient, o.DisableDefaultMaxBackoff = client, true
		o.Retryer = retry.NewStandard(func(o *retry.StandardOptions) {
			o.Backoff = retry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return r.pause, nil })
		})
	})
	keys, err := ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = r }).Retrieve(ctx)
	if err != nil || !keys.HasKeys() {
		return keys, cmp.Or(err, cloud.ErrNoToken)
	}
	r.hasKeys = true
	r.findHome(ctx)
	return keys, nil
}

// findHome makes the instance's region the home region if none is set. It does so too
// if the one that is set would make the registry a PartitionMismatch, and is wrong.
func (r *imdsRead) findHome(ctx context.Context) {
	if r.config.Region != "" && r.homeMismatch(instanceRole) == nil {
		return
	}
	out, err := r.GetMetadata(ctx, &imds.GetMetadataInput{Path: "placement/region"})
	if err != nil {
		return
	}
	region, _ := io.ReadAll(out.Content) // it is in memory
	if partition := cloudhost.AWSPartition(string(region)); partition != "" && (r.config.Region == "" || partition != cloudhost.AWSPartition(r.config.Region)) {
		r.config.Region = string(region)
	}
}

// GetMetadata is the SDK's, under its time limit for one operation.
func (r *imdsRead) GetMetadata(ctx context.Context, in *imds.GetMetadataInput, opts ...func(*imds.Options)) (*imds.GetMetadataOutput, error) {
	limit := imdsOperation
	if !r.expected() {
		limit = cloud.ProbeLimits().Total
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return r.sdk.GetMetadata(ctx, in, opts...)
}

// limits returns the time limits for the next request. After a timeout there is no
// pause, and the third try gets the time that this saves. So the tries span as long
// as the SDK's, and an IMDS that is only slow is still heard.
func (r *imdsRead) limits(req *http.Request) cloud.Limits {
	limits := cloud.Limits{Total: imdsAnswer}
	if !r.expected() {
		limits.Connect = imdsConnect
	}
	if r.unanswered[req.URL.Path] == imdsTries-1 {
		limits.Total = 0
		if req.Method == http.MethodPut { // leave time to find out why no token comes
			limits.Total = imdsAnswer + 2*imdsPause
		}
	}
	return limits
}

func (r *imdsRead) send(req *http.Request) cloud.Answer {
	if r.hasKeys && req.Method == http.MethodPut && r.token.Overloaded() {
		r.pause = 0
		return r.token // the region is not worth more requests for a token to a busy IMDS
	}
	a := r.client.SendWithin(req, r.limits(req))
	if a.Fault != nil {
		r.unanswered[req.URL.Path]++
	}
	isList := strings.HasSuffix(req.URL.Path, "/security-credentials/")
	switch {
	case req.Method == http.MethodPut:
		r.token = a
	case a.Status == http.StatusUnauthorized:
		r.wantsToken = true
	case isList && a.OK():
		name, _, _ := bytes.Cut(bytes.TrimSpace(a.Body), []byte("\n"))
		r.listed = len(name) > 0 && !bytes.ContainsAny(name, " <{") // not a web page
		a.Final = !r.listed
	}
	refusedByEC2 := a.Status == http.StatusUnauthorized && a.Header.Get("Server") == "EC2ws"
	if r.hasToken() || r.listed || refusedByEC2 || (r.wantsToken && r.token.Fault != nil) {
		r.seenIMDS.Store(true)
	}

	// A machine that is not on AWS should not wait between tries, or make more than one round of them.
	notThere := !r.expected() && !a.Overloaded() && !r.token.Overloaded()
	r.pause = imdsPause
	if notThere || a.Late() || (a.Status == http.StatusUnauthorized && r.token.Silent()) {
		r.pause = 0
	}
	switch {
	case notThere && a.Unreachable() && r.unanswered[req.URL.Path] >= imdsTries,
		notThere && a.Status == http.StatusUnauthorized,
		r.hopLimited() && r.unanswered[req.URL.Path] > imdsTries:
		a.Final = true
	}
	return a
}

// hasToken reports whether IMDS has given a session token. Other servers do not send its header.
func (r *imdsRead) hasToken() bool {
	return r.token.OK() && r.token.Header.Get("X-Aws-Ec2-Metadata-Token-Ttl-Seconds") != ""
}

// hopLimited reports whether IMDS behaves as it does towards a pod when its hop
// limit is 1: only the response that carries the token is dropped on the way.
func (r *imdsRead) hopLimited() bool { return r.token.Silent() && r.wantsToken }

// explain returns the error for a read that failed, which may be a cloud.Absent.
func (r *imdsRead) explain(failed *cloud.Failed) error {
	if absent := cloud.NotOn("AWS", failed.Answer); absent != nil && !r.expected() && !r.token.Overloaded() {
		return absent
	}
	v1Disabled := aws.ToBool(cmp.Or(r.env.EC2IMDSv1Disabled, r.profile.EC2IMDSv1Disabled))
	refusal, hasCode := errs.AsType[*smithy.GenericAPIError](failed.Err)
	switch {
	case r.hopLimited(), v1Disabled && r.token.Silent():
		return &keychain.Error{
			Reason:  keychain.ProviderUnavailable,
			Message: "IMDS accepts this pod's request for a token, which it needs, but does not answer it: the instance's hop limit is probably 1",
			Hint:    podRoleHint + ", or raise the instance's metadata hop limit to 2",
		}
	case v1Disabled && !r.hasToken() && r.token.Status != 0 && !r.token.Overloaded():
		return cloud.Invalid("IMDS gives no token, and AWS_EC2_METADATA_V1_DISABLED forbids going without", podRoleHint)
	case !r.listed && (failed.Status == http.StatusNotFound || (failed.OK() && len(bytes.TrimSpace(failed.Body)) == 0)):
		return &cloud.Absent{Note: "no AWS identity is configured, and this instance has no role"}
	case hasCode && refusal.Code != "":
		return &keychain.Error{
			Reason:  keychain.ProviderDenied,
			Message: "IMDS has no keys for the instance role: " + r.client.Quote(refusal.Code),
			Hint:    "check that the role exists, and trusts ec2.amazonaws.com",
		}
	case failed.Unsent():
		return cloud.Invalid("IMDS cannot be called: "+r.client.Quote(failed.Err.Error()), "check AWS_EC2_METADATA_SERVICE_ENDPOINT")
	case r.wantsToken && !r.hasToken() && (r.token.Fault != nil || r.token.Overloaded()):
		failed = &cloud.Failed{Answer: r.token} // the 401 only follows from this
	}
	return cloud.Advise(r.client.Failure(failed, "IMDS", instanceRole), "check the instance's metadata options, or "+podRoleHint)
}
