package keychaintest

import (
	"cmp"
	"io"
	"net/http"
	"strings"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
)

// EKSOptions describe a pod on EKS.
type EKSOptions struct {
	// Region is the cluster's region, which decides the partition. The default is
	// us-west-2.
	Region string
	// Identity is how the pod gets its role. The default is IRSA.
	Identity EKSIdentity
	// HopLimitOne makes IMDS behave as on a node whose hop limit is 1: a pod's
	// request for an IMDSv2 token gets no response.
	HopLimitOne bool
	// AllowIMDSv1 lets IMDS answer requests that have no token.
	AllowIMDSv1 bool
}

// An EKSIdentity is how a pod gets its role.
type EKSIdentity int

// The ways in which a pod can get a role.
const (
	IRSA        EKSIdentity = iota // from STS, in exchange for a projected ServiceAccount token
	PodIdentity                    // from the EKS Pod Identity agent on the node
	NodeRole                       // the pod has no role of its own, and gets the node's from IMDS
)

// EKS makes this process look like a pod on EKS. It calls Isolate.
func (n *Network) EKS(opts EKSOptions) *AWS {
	n.Isolate()
	opts.Region = cmp.Or(opts.Region, "us-west-2")
	a := n.AWS()
	roles := "arn:" + cloudhost.AWSPartition(opts.Region) + ":iam::111122223333:role/"
	a.Role = roles + "controller"
	a.IMDS = n.serveMetadata(a.imds(opts, roles+"node"), "/latest/", http.Header{"Server": {"EC2ws"}})
	a.PodIdentity = n.Serve(http.HandlerFunc(a.servePodIdentity), "http://169.254.170.23")

	tokenFor := func(audience string) string {
		return n.WriteFile("eks/token", []byte(ServiceAccountToken(podNamespace, podAccount, audience)))
	}
	switch opts.Identity {
	case IRSA:
		a.Trust(a.Role, ServiceAccountSubject(podNamespace, podAccount), "sts.amazonaws.com")
		n.Setenv("AWS_ROLE_ARN", a.Role)
		n.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", tokenFor("sts.amazonaws.com"))
	case PodIdentity:
		n.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://169.254.170.23/v1/credentials")
		n.Setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", tokenFor("pods.eks.amazonaws.com"))
	case NodeRole:
		a.Role = roles + "node"
		return a
	}
	n.Setenv("AWS_REGION", opts.Region) // EKS's webhook sets it along with the variables above
	return a
}

// servePodIdentity serves the container credentials protocol. See
// https://docs.aws.amazon.com/sdkref/latest/guide/feature-container-credentials.html.
func (a *AWS) servePodIdentity(w http.ResponseWriter, r *http.Request) {
	token := readClaims(r.Header.Get("Authorization"))
	if token.Subject != ServiceAccountSubject(podNamespace, podAccount) || !token.validFor("pods.eks.amazonaws.com") {
		http.Error(w, "InvalidTokenException: The token is not one of a pod with an association", http.StatusBadRequest)
		return
	}
	writeJSON(w, http.StatusOK, a.session(a.Role))
}

// imds returns the metadata service of a node that has the given role. See
// https://docs.aws.amazon.com/AWSEC2/latest/UserGuide/configuring-instance-metadata-service.html.
func (a *AWS) imds(opts EKSOptions, role string) http.HandlerFunc {
	const ttlHeader = "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
	return func(w http.ResponseWriter, r *http.Request) {
		_, hasToken := a.sessions.verify(r.Header.Get("X-Aws-Ec2-Metadata-Token"), "imds")
		switch path := strings.TrimPrefix(r.URL.Path, "/latest/"); {
		case r.Method == http.MethodPut && opts.HopLimitOne:
			a.IMDS.stall(r, nil, nil)
		case r.Method == http.MethodPut && path == "api/token" && r.Header.Get(ttlHeader) != "":
			token, _ := a.sessions.issue(claims{Audience: audiences{"imds"}})
			w.Header().Set(ttlHeader, r.Header.Get(ttlHeader))
			_, _ = io.WriteString(w, token)
		case !hasToken && !opts.AllowIMDSv1:
			w.WriteHeader(http.StatusUnauthorized)
		case path == "meta-data/iam/security-credentials/":
			_, _ = io.WriteString(w, "node")
		case path == "meta-data/iam/security-credentials/node":
			writeJSON(w, http.StatusOK, a.session(role))
		case path == "meta-data/placement/region":
			_, _ = io.WriteString(w, opts.Region)
		default:
			http.NotFound(w, r)
		}
	}
}
