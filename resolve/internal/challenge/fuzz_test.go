package challenge_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/resolve/internal/challenge"
)

// format writes challenges as https://www.rfc-editor.org/rfc/rfc9110#section-11.6.1 says.
func format(challenges list, separator string) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	texts := make([]string, len(challenges))
	for i, c := range challenges {
		texts[i] = fmt.Sprintf(`%s scope="%s",realm="%s", service = "%s",ERROR="%s",error_description="%s"`,
			c.Scheme, escape(c.Scope), escape(c.Realm), escape(c.Service), escape(c.Error), escape(c.ErrorDescription))
	}
	return strings.Join(texts, separator)
}

// FuzzParse checks that any text parses, that what it parses to survives being
// written again, and that no value can break out of its quotes.
func FuzzParse(f *testing.F) {
	for _, example := range examples {
		f.Add(example.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parse(text)
		if tooLarge := len(text) > challenge.MaxSize; (err != nil) != tooLarge {
			t.Fatalf("%d bytes: error = %v", len(text), err)
		}
		value := strings.ReplaceAll(text, "\n", " ")
		asValues := list{{Scheme: challenge.Basic, Realm: value}, {Scheme: challenge.Bearer, Scope: value, Realm: "r", ErrorDescription: value}}
		for _, want := range []list{parsed, asValues} {
			for _, separator := range []string{", ", "\n"} {
				written := format(want, separator)
				if got, _ := parse(written); len(written) <= challenge.MaxSize && !slices.Equal(got, want) {
					t.Fatalf("%q gives %q, want %q", written, got, want)
				}
			}
		}
	})
}
