package cloud

import (
	"strings"

	"github.com/ctxchain/ctxchain/internal/textfile"
)

// ReadToken reads a ServiceAccount token from a file. The kubelet replaces that
// file from time to time, so read it again for each exchange.
func ReadToken(path string) (string, error) {
	const hint = "check that the pod mounts its projected ServiceAccount token there, readable by this user"
	data, err := textfile.Read(path)
	if err != nil {
		return "", Invalid("the token file "+path+": "+err.Error(), hint)
	}
	token := strings.TrimSpace(string(data))
	if token == "" {
		return "", Invalid("the token file "+path+" is empty", hint)
	}
	return token, nil
}
