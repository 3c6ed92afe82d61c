package textfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

// ErrUnknownField is wrapped by the error of StrictJSON, which names the field.
var ErrUnknownField = errors.New("unknown field")

// JSON decodes the first JSON value in data and, like Docker, ignores what
// follows. Its errors name a position or a field but never quote a value, which
// may be a secret.
func JSON[T any](data []byte, into *T) error {
	return describeError[T](data, json.NewDecoder(bytes.NewReader(data)).Decode(into))
}

// StrictJSON is like JSON, but an unknown field is an error.
func StrictJSON[T any](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return describeError[T](data, decoder.Decode(into))
}

// describeError replaces an error from encoding/json, which may quote the input,
// with one that is safe to show.
func describeError[T any](data []byte, err error) error {
	if err == nil {
		return nil
	}
	if field, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return fmt.Errorf("%w %s", ErrUnknownField, scrub.Clip(field, 64))
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return errNotText
	}
	if syntax, ok := errs.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("invalid JSON at %s", position(data, syntax.Offset))
	}
	if mismatch, ok := errs.AsType[*json.UnmarshalTypeError](err); ok {
		field := strings.Join(fieldNames(reflect.TypeFor[T](), strings.Split(mismatch.Field, ".")), ".")
		if field == "" {
			return fmt.Errorf("not %s", describeType(mismatch.Type))
		}
		return fmt.Errorf("field %q is not %s", field, describeType(mismatch.Type))
	}
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("empty, where JSON was expected")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("JSON is cut off at %s", position(data, int64(len(data))))
	}
	return errors.New("a JSON value has the wrong format")
}

// fieldNames returns the parts of a path that name fields of t, or of the types in
// it. From Go 1.27 the path also has map keys, which are input and may be secret.
func fieldNames(t reflect.Type, path []string) []string {
	for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, t.Kind()) {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for i, part := range path {
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous && strings.EqualFold(cmp.Or(name, field.Name), part) {
				return append([]string{cmp.Or(name, field.Name)}, fieldNames(field.Type, path[i+1:])...)
			}
		}
	}
	return nil
}

// describeType names the kind of JSON value that decodes into t.
func describeType(t reflect.Type) string {
	names := map[reflect.Kind]string{reflect.Struct: "a JSON object", reflect.Map: "a JSON object", reflect.Slice: "a list", reflect.String: "a string", reflect.Bool: "true or false"}
	return cmp.Or(names[t.Kind()], "a number")
}
