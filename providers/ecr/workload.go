package ecr

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/internal/kube"
)

const (
	pullRoleKey = "eks.amazonaws.com/ecr-role-arn"
	roleKey     = "eks.amazonaws.com/role-arn"
	maxSession  = 64
)

var isRoleARN = kube.Pattern(`arn:aws(-[a-z]+){0,3}:iam::\d{12}:role/[\w+=,.@/-]{1,576}`)

// WorkloadIdentityOptions configure the provider of workloads' own identities.
type WorkloadIdentityOptions struct {
	// Cluster is where ServiceAccounts are read. It must be a cluster.TokenRequester too.
	Cluster cluster.Reader
	// Audience is the audience of the ServiceAccount tokens. The default is "sts.amazonaws.com".
	Audience string

	// Hosts are as in Options.
	Hosts map[string]string
	// Transport is as in Options.
	Transport http.RoundTripper
}

// NewWorkloadIdentity returns the provider named "ecr-workload", which gives each workload
// the role that its ServiceAccount names: in the kubelet's annotation
// eks.amazonaws.com/ecr-role-arn, or else in eks.amazonaws.com/role-arn.
// It serves private registries only.
func NewWorkloadIdentity(opts WorkloadIdentityOptions) keychain.Provider {
	p := newProvider(Options{Hosts: opts.Hosts, Transport: opts.Transport})
	p.privateOnly = true
	audience := cmp.Or(opts.Audience, "sts.amazonaws.com")
	return &kube.IdentityProvider{Own: p, Cluster: opts.Cluster, Parse: func(req keychain.Request, a kube.Annotations) (*kube.Identity, error) {
		key := roleKey
		if a.Has(pullRoleKey) {
			key = pullRoleKey
		}
		arn, err := a.Get(key, isRoleARN, "the ARN of an IAM role")
		if arn == "" {
			return nil, err
		}
		return &kube.Identity{Name: "role " + arn, Exchange: func(ctx context.Context, token kube.TokenFunc) (keychain.Credential, error) {
			return p.credential(ctx, req, func(f *fetch) (session, error) {
				if err := f.checkCluster(); err != nil {
					return session{}, err
				}
				r := role{arn: arn, session: sessionOf(req.Workload)}
				return f.open(ctx, f.webIdentity("role", r, func(ctx context.Context) (string, error) { return token(ctx, audience) }))
			})
		}}, nil
	}}
}

// checkCluster refuses a registry outside the cluster's partition. A tenant chooses
// both the role and the image, and could otherwise have a ServiceAccount token sent
// to another partition's STS.
func (f *fetch) checkCluster() error {
	partition := cmp.Or(cloudhost.AWSPartition(f.config.Region), partitionOfARN(f.env.RoleARN), "aws")
	if e := f.mismatch("this cluster", partition); e != nil {
		e.Hint = "use a role and a registry in the cluster's partition, which the controller's AWS_REGION decides"
		return e
	}
	return nil
}

// sessionOf returns a role session name that identifies the workload in CloudTrail.
func sessionOf(w keychain.Workload) string {
	session := strings.Map(func(r rune) rune {
		if ('a' <= r && r <= 'z') || ('0' <= r && r <= '9') || r == '.' {
			return r
		}
		return '-'
	}, w.Namespace+"."+w.ServiceAccountName())
	return session[:min(len(session), maxSession)]
}
