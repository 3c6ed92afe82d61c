package scrub_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/scrub"
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"denied, RequestID: 5f2-ab, try again":               "denied, try again",
		"AADSTS1: No.\r\nTrace ID: a1\r\nCorrelation ID: b2": "AADSTS1: No.",
		"at 2026-01-02T03:04:05.678Z or 20260102T030405Z":    "at [time] or [time]",
		"time 1767322445 is past, in account 111122223333":   "time [time] is past, in account 111122223333",
		"session 0a1b2c3d-0000-4000-8000-0123456789ab":       "session [id]",
		"read tcp 10.0.0.5:53124->10.0.0.9:443: reset":       "read tcp 10.0.0.9:443: reset",
		`Get "https://me:pw@cdn.test/blob?sig=abc": EOF`:     `Get "https://cdn.test/blob": EOF`,
		"bad token eyJhbGciOi.eyJzdWIi.c2ln":                 "bad token [redacted]",
		"p@ss word and p%40ss+word":                          "[redacted] and [redacted]",
		"a bad answer: 'an'":                                 "a bad answer: '[redacted]'",
		"project 1048576123456 and project 1798234567":       "project 1048576123456 and project 1798234567",
		"token expired at 1767322445123, exp=1767322445":     "token expired at [time], exp=[time]",
		"safe\u202egnp.exe\u2066 and zero\u200bwidth":        "safegnp.exe and zerowidth",
		"100% of C:\\temp is &lt;full&gt;":                   "100% of C:\\temp is &lt;full&gt;",
		"\x1b[31mred\x00\xff":                                "[31mred ?",
		strings.Repeat("é", 1000):                            strings.Repeat("é", 198) + "...",
	} {
		if got := scrub.Text(text, "p@ss word\n", "an", ""); got != want {
			t.Errorf("Text(%.60q) = %q, want %q", text, got, want)
		}
	}
}

func TestName(t *testing.T) {
	for name, want := range map[string]string{
		"r.test/app@sha256:12":        "r.test/app@sha256:12",
		"https://me:p/w@r.test":       "[redacted]@r.test",
		"me:p@w@r.test/app@sha256:12": "[redacted]@r.test/app@sha256:12",
	} {
		if got := scrub.Name(name); got != want {
			t.Errorf("Name(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestSecretInAnySpelling(t *testing.T) {
	asJSON := func(s string) string {
		text, _ := json.Marshal(s)
		return string(text)
	}
	spellings := map[string]func(string) string{
		"as it is": strings.Clone, "Go": strconv.Quote, "Go in ASCII": strconv.QuoteToASCII, "JSON": asJSON,
		"a query": url.QueryEscape, "a path": url.PathEscape, "HTML": html.EscapeString,
		"JSON twice":         func(s string) string { return asJSON(asJSON(s)) },
		"PHP's JSON":         func(s string) string { return strings.ReplaceAll(asJSON(s), "/", `\/`) },
		"a field":            func(s string) string { return "pw='" + s + "'," },
		"split by invisible": func(s string) string { return strings.Join(strings.Split(s, ""), "\u200b") },
	}
	for _, secret := range []string{"zq", "zq9X", `z"q\x/9&<X>`, "zq 9X+kv%41wj", "зет-ку-9X😀kv", "zqXkvwjJqzVxk9Q7"} {
		for name, spell := range spellings {
			got := scrub.Text("bad login "+spell(secret)+" for team/app", secret)
			rest, ok := strings.CutPrefix(got, "bad login ")
			rest, whole := strings.CutSuffix(rest, " for team/app")
			if !ok || !whole || strings.Trim(strings.TrimPrefix(rest, "pw="), `"',`) != "[redacted]" {
				t.Errorf("%q as %s: %s", secret, name, got)
			}
		}
	}
}

func TestPartsOfASecret(t *testing.T) {
	const secret = "zqXk-vwjJqz/Vxk9Q7"
	for text, want := range map[string]string{
		"got " + secret[:4] + "...":                                   "got [redacted]...",
		"got " + secret[:9]:                                           "got [redacted]",
		"got ****" + secret[len(secret)-4:]:                           "got ****[redacted]",
		"got ..." + secret[5:14] + "...":                              "got ...[redacted]...",
		"got " + strings.ToUpper(secret):                              "got [redacted]",
		"got " + base64.StdEncoding.EncodeToString([]byte(secret)):    "got [redacted]",
		fmt.Sprintf("got %.16s is too long", url.QueryEscape(secret)): "got [redacted] is too long",
	} {
		if got := scrub.Text(text, secret); got != want || !scrub.Reveals(text, secret) {
			t.Errorf("Text(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestOrdinaryWordsStay(t *testing.T) {
	const text = "invalid username or password, or the token expired"
	if got := scrub.Text(text, "Password123", "token-7f3a9c", "my-invalid-login"); got != text || scrub.Reveals(text, "Password123") {
		t.Errorf("Text = %q", got)
	}
	if got := scrub.Text("bad login password", "password"); got != "bad login [redacted]" {
		t.Errorf("a whole secret that is an ordinary word: %q", got)
	}
}

// A server can choose its text, and a tenant its password. The time for each byte must not grow with either.
func BenchmarkText(b *testing.B) {
	for name, unit := range map[string]string{"letters": "a", "words": "aaaa ", "escapes": "%41", "URLs": "http://a?b ", "addresses": "a:1->", "times": "at 1700000000 "} {
		for _, size := range []int{4 << 10, 64 << 10} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				text, secret := strings.Repeat(unit, size/len(unit)), strings.Repeat("aaab", size/4)
				b.SetBytes(int64(size))
				for b.Loop() {
					scrub.Text(text, secret)
				}
			})
		}
	}
}
