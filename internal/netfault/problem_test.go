package netfault_test

import (
	"testing"

	"github.com/ctxchain/ctxchain/internal/netfault"
)

func TestProblem(t *testing.T) {
	for name, tt := range map[string]struct{ body, code, message string }{
		"nothing":                  {"", "", ""},
		"plain text":               {" why\n", "", "why"},
		"a registry":               {`{"errors":[{"code":"C","message":"why","detail":[1]},{"code":"D"}]}`, "C", "why"},
		"a number for a status":    {`{"errors":[{"status":403,"message":"why"}]}`, "", "why"},
		"a list of strings":        {`{"errors":["why"]}`, "", "why"},
		"a string for the list":    {`{"errors":"why"}`, "", "why"},
		"an object for the list":   {`{"errors":{"code":"C","message":"why"}}`, "C", "why"},
		"a field of an odd type":   {`{"message":"why","errors":{"name":[]},"error_description":1}`, "", "why"},
		"OAuth":                    {`{"error":"C","error_description":"why"}`, "C", "why"},
		"Docker Hub":               {`{"details":"why"}`, "", "why"},
		"problem details":          {`{"status":403,"detail":"why"}`, "", "why"},
		"Google":                   {`{"error":{"code":403,"status":"C","message":"why"}}`, "C", "why"},
		"AWS":                      {`{"__type":"com.amazonaws#C","Message":"why"}`, "C", "why"},
		"XML":                      {`<Error><Code>C</Code><Message>why</Message></Error>`, "C", "why"},
		"JSON that is cut off":     {`{"token":"abc`, "", ""},
		"JSON without any problem": {`{"token":"abc"}`, "", ""},
	} {
		if code, message := netfault.Problem([]byte(tt.body)); code != tt.code || message != tt.message {
			t.Errorf("%s: got %q and %q, want %q and %q", name, code, message, tt.code, tt.message)
		}
	}
}
