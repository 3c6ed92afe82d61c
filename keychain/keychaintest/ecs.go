package keychaintest

import (
	"net/http"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
)

// ECS makes this process look like a task on ECS in region, with a task role. It
// calls Isolate. See
// https://docs.aws.amazon.com/AmazonECS/latest/developerguide/task-iam-roles.html.
func (n *Network) ECS(region string) *AWS {
	const path = "/v2/credentials/task"
	n.Isolate()
	a := n.AWS()
	a.Role = "arn:" + cloudhost.AWSPartition(region) + ":iam::111122223333:role/task"
	a.ECS = n.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path {
			writeJSON(w, http.StatusBadRequest, jsonObject{"code": "InvalidIdInRequest", "message": "Credentials not found"})
			return
		}
		writeJSON(w, http.StatusOK, a.session(a.Role))
	}), "http://169.254.170.2")
	n.Setenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", path)
	n.Setenv("AWS_REGION", region)
	return a
}
