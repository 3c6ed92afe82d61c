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
	var body struct { // every field is raw, so that one of an odd type does not spoil the others
		coded
		Type        json.RawMessage `json:"__type"`
		Error       json.RawMessage `json:"error"`
		Description json.RawMessage `json:"error_description"`
		Details     json.RawMessage // Docker Hub's token endpoint
		Detail      json.RawMessage // https://www.rfc-editor.org/rfc/rfc9457#section-3.1.4
		Errors      json.RawMessage
	}
	text := strings.TrimSpace(string(data))
	if json.Unmarshal(data, &body) != nil {
		if strings.HasPrefix(text, "<") || strings.HasPrefix(text, "{") { // XML, a web page, or JSON that is cut off
			return element(text, "Code"), element(text, "Message")
		}
		return "", text
	}
	inner, first := body.coded, body.Errors
	if list := []json.RawMessage(nil); json.Unmarshal(body.Errors, &list) == nil && len(list) > 0 {
		first = list[0]
	}
	if entry := (coded{}); json.Unmarshal(first, &entry) == nil && str(entry.Code)+str(entry.Message) != "" {
		inner = entry
	}
	_ = json.Unmarshal(body.Error, &inner) // Google nests an object where OAuth has a string
	awsType := str(body.Type)
	code = cmp.Or(awsType[strings.LastIndexByte(awsType, '#')+1:], str(body.Error), str(inner.Status), str(inner.Code))
	return code, cmp.Or(str(body.Description), str(inner.Message), str(first), str(body.Details), str(body.Detail))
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
