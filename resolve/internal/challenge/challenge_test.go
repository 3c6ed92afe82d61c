package challenge_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/resolve/internal/challenge"
)

type list = []challenge.Challenge

// parse takes each line of text for a header of its own.
func parse(text string) (list, error) {
	return challenge.Parse(http.Header{"Www-Authenticate": strings.Split(text, "\n")})
}

var examples = map[string]struct {
	text string
	want list
}{
	"nothing":        {"", nil},
	"a scheme alone": {"Basic", list{{Scheme: "basic"}}},
	"every parameter": {
		`Bearer realm="r",service="s",scope="a:b:pull,push c",error="e",error_description="d",charset="UTF-8"`,
		list{{Scheme: "bearer", Realm: "r", Service: "s", Scope: "a:b:pull,push c", Error: "e", ErrorDescription: "d"}},
	},
	"names have no case, and values have": {`BEARER ReAlM="Aa"`, list{{Scheme: "bearer", Realm: "Aa"}}},
	"a token for a value":                 {`Bearer realm=r,service=s`, list{{Scheme: "bearer", Realm: "r", Service: "s"}}},
	"an empty value":                      {`Bearer scope="",realm="r"`, list{{Scheme: "bearer", Realm: "r"}}},
	"quoted pairs":                        {`Basic realm="a\"b\\c\d"`, list{{Scheme: "basic", Realm: `a"b\cd`}}},
	"a challenge inside quotes":           {`Basic realm="a, Bearer realm=b"`, list{{Scheme: "basic", Realm: "a, Bearer realm=b"}}},
	"bytes outside ASCII":                 {"Basic realm=\"\xe9\"", list{{Scheme: "basic", Realm: "\xe9"}}},
	"optional white space":                {"Bearer  realm \t= \"r\" ,\tservice= s ", list{{Scheme: "bearer", Realm: "r", Service: "s"}}},
	"empty list elements":                 {`, ,Bearer realm="r",, service="s",`, list{{Scheme: "bearer", Realm: "r", Service: "s"}}},
	"several in a line":                   {`Basic realm="a", NTLM, Bearer realm="b"`, list{{Scheme: "basic", Realm: "a"}, {Scheme: "ntlm"}, {Scheme: "bearer", Realm: "b"}}},
	"several lines":                       {"Basic realm=a\nBearer realm=b", list{{Scheme: "basic", Realm: "a"}, {Scheme: "bearer", Realm: "b"}}},
	"one that goes on in the next line":   {"Bearer realm=r\nservice=s", list{{Scheme: "bearer", Realm: "r", Service: "s"}}},
	"token68":                             {"A a/b+c, B ab=, C a==, Bearer realm=r", list{{Scheme: "a"}, {Scheme: "b"}, {Scheme: "c"}, {Scheme: "bearer", Realm: "r"}}},

	"mistake: a URL without quotes":    {"Bearer realm=https://a.test/t?x=1,service=s", list{{Scheme: "bearer", Realm: "https://a.test/t?x=1", Service: "s"}}},
	"mistake: a missing comma":         {`Bearer realm="r" service="s"`, list{{Scheme: "bearer", Realm: "r", Service: "s"}}},
	"mistake: a string without an end": {`Bearer realm="r`, list{{Scheme: "bearer", Realm: "r"}}},
	"mistake: no scheme":               {`realm="r"`, nil},
}

func TestParse(t *testing.T) {
	for name, tt := range examples {
		if got, err := parse(tt.text); err != nil || !slices.Equal(got, tt.want) {
			t.Errorf("%s: %q gives %q, %v; want %q", name, tt.text, got, err, tt.want)
		}
	}
}

func TestLimitCoversAllLines(t *testing.T) {
	half := strings.Repeat("a", challenge.MaxSize/2)
	for text, want := range map[string]error{half + half: nil, half + half + "a": challenge.ErrTooLarge, half + "\n" + half: challenge.ErrTooLarge} {
		if _, err := parse(text); !errors.Is(err, want) {
			t.Errorf("%d bytes: error = %v, want %v", len(text), err, want)
		}
	}
}

func TestMissingScopes(t *testing.T) {
	have := []string{"repository:team/app:push,pull", "repository:base:pull"}
	for scope, want := range map[string]string{
		"":                              "",
		"repository:team/app:pull":      "",
		"repository:team/app:pull,push": "",
		"repository:base:pull,push":     "repository:base:pull,push",
		"repository:team:pull":          "repository:team:pull",
		"repository:base:pull  aws":     "aws",
	} {
		if got := strings.Join(challenge.Challenge{Scope: scope}.MissingScopes(have), " "); got != want {
			t.Errorf("%q lacks %q, want %q", scope, got, want)
		}
	}
}
