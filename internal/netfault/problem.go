package netfault

import (
	"cmp"
	"encoding/json"
	"strings"
)

// Problem returns a server's own error code and message from the body of a
// response, in the formats of registries, OAuth and the clouds, or as plain
// text. They are not cleaned.
func Problem(data []byte) (code, message string) {
	type coded struct{ Code, Status, Message json.RawMessage }
	var body struct {
		coded
		Type        string          `json:"__type"`
		Error       json.RawMessage `json:"error"`
		Description string          `json:"error_description"`
		Details     json.RawMessage // Docker Hub's token endpoint
		Errors      []coded
	}
	text := strings.TrimSpace(string(data))
	if json.Unmarshal(data, &body) != nil {
		if strings.HasPrefix(text, "<") || strings.HasPrefix(text, "{") { // XML, a web page, or JSON of another shape
			return element(text, "Code"), element(text, "Message")
		}
		return "", text
	}
	inner := body.coded
	if len(body.Errors) > 0 {
		inner = body.Errors[0]
	}
	_ = json.Unmarshal(body.Error, &inner) // Google nests an object where OAuth has a string
	awsCode := body.Type[strings.LastIndexByte(body.Type, '#')+1:]
	return cmp.Or(awsCode, str(body.Error), str(inner.Status), str(inner.Code)), cmp.Or(body.Description, str(inner.Message), str(body.Details))
}

func str(raw json.RawMessage) (s string) {
	_ = json.Unmarshal(raw, &s) // anything but a string counts as empty
	return s
}

func element(xml, name string) string {
	_, rest, _ := strings.Cut(xml, "<"+name+">")
	text, _, _ := strings.Cut(rest, "</"+name+">")
	return text
}
