package scrub

import (
	"encoding/base64"
	"encoding/json"
	"html"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	// minFragment is the length from which any part of a secret is recognisable.
	minFragment = 6
	// minEdge is the same for a secret's start or end, where that stands as a word of its own.
	minEdge = 4
	// maxEscapes is how many times over a server may have escaped a secret.
	maxEscapes = 4
)

// ordinaryWords are common both in passwords and in error messages. They are not
// hidden as parts of a secret: "invalid [redacted]" would lose the server's
// reason, and tell what the password contains.
const ordinaryWords = "passwords secrets tokens credentials username login access denied invalid wrong expired " +
	"unauthorized authentication registry repository account refresh identity bearer basic pull push"

// Reveals reports whether Text would hide a part of s for one of the secrets.
func Reveals(s string, secrets ...string) bool {
	s = visible(Clip(s, maxInput))
	return hide(s, secrets) != s
}

// hide replaces every recognisable part of the secrets in s. It compares both
// with their escapes undone, so that it need not know how a server writes them.
func hide(s string, secrets []string) string {
	if s == "" || len(secrets) == 0 {
		return s
	}
	text := unescape(s)
	m := newMarker(text)
	for _, secret := range secrets {
		if trimmed := strings.TrimSpace(visible(secret)); trimmed != "" {
			m.mark(fold(unescape(trimmed)))
		}
		if len(secret) >= minFragment {
			m.mark(fold(base64.RawStdEncoding.EncodeToString([]byte(secret))))
		}
	}
	if !slices.Contains(m.secret, true) {
		return s
	}
	var out strings.Builder
	for i, secret := range m.secret {
		switch {
		case !secret:
			out.WriteByte(text[i])
		case i == 0 || !m.secret[i-1]:
			out.WriteString(redacted)
		}
	}
	return out.String()
}

// A marker finds the bytes of one text that belong to secrets.
type marker struct {
	text      string           // folded
	fragments map[string][]int // where each run of minFragment bytes begins
	secret    []bool           // for each byte
}

func newMarker(text string) *marker {
	m := &marker{text: fold(text), fragments: map[string][]int{}, secret: make([]bool, len(text))}
	for i := 0; i+minFragment <= len(text); i++ {
		fragment := m.text[i : i+minFragment]
		m.fragments[fragment] = append(m.fragments[fragment], i)
	}
	return m
}

// mark takes time in proportion to the lengths of the text and the secret, since a tenant can choose both.
func (m *marker) mark(secret string) {
	if len(secret) < minFragment {
		// Only as a whole word: hiding each "a" in a sentence would spell the secret out.
		m.markWord(secret)
	}
	for n := minEdge; n < min(minFragment, len(secret)); n++ {
		for _, edge := range []string{secret[:n], secret[len(secret)-n:]} {
			if !isOrdinary(edge) {
				m.markWord(edge)
			}
		}
	}

	shared, seen := make([]bool, len(m.text)+1), map[string]bool{}
	for i := 0; i+minFragment <= len(secret); i++ {
		fragment := secret[i : i+minFragment]
		if starts := m.fragments[fragment]; len(starts) > 0 && !seen[fragment] {
			seen[fragment] = true
			for _, start := range starts {
				for j := range minFragment {
					shared[start+j] = true
				}
			}
		}
	}
	for start := 0; start < len(m.text); start++ {
		if !shared[start] {
			continue
		}
		end := start + slices.Index(shared[start:], false)
		if run := m.text[start:end]; strings.Contains(run, secret) || !isOrdinary(run) {
			m.markRun(start, end)
		}
		start = end
	}
}

// markWord marks each place where word stands with no letter or digit beside it.
func (m *marker) markWord(word string) {
	for from := 0; word != ""; {
		i := strings.Index(m.text[from:], word)
		if i < 0 {
			return
		}
		start, end := from+i, from+i+len(word)
		if !m.inWord(start-1) && !m.inWord(end) {
			m.markRun(start, end)
		}
		from = start + 1
	}
}

// markRun marks text[start:end], and the rest of any word that it cuts.
func (m *marker) markRun(start, end int) {
	for m.inWord(start) && m.inWord(start-1) && !m.secret[start-1] {
		start--
	}
	for m.inWord(end-1) && m.inWord(end) && !m.secret[end] {
		end++
	}
	for i := start; i < end; i++ {
		m.secret[i] = true
	}
}

func (m *marker) inWord(i int) bool { return i >= 0 && i < len(m.text) && isWordRune(rune(m.text[i])) }

// isWordRune is for folded text. It counts all that is not ASCII, so that no character is cut in two.
func isWordRune(r rune) bool { return ('a' <= r && r <= 'z') || ('0' <= r && r <= '9') || r >= 0x80 }

// isOrdinary reports whether s is no more than a part of one of the ordinaryWords.
func isOrdinary(s string) bool {
	s = strings.TrimFunc(s, func(r rune) bool { return !isWordRune(r) })
	return s != "" && !strings.Contains(s, " ") && strings.Contains(ordinaryWords, s)
}

// fold lowers ASCII letters, and makes a space of white space and of the plus
// sign that forms use for it. It keeps every byte in its place.
func fold(s string) string {
	folded := []byte(s)
	for i, c := range folded {
		switch {
		case 'A' <= c && c <= 'Z':
			folded[i] = c + 'a' - 'A'
		case c == '+' || c < ' ':
			folded[i] = ' '
		}
	}
	return string(folded)
}

var escapes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:\\u[[:xdigit:]]{4})+|\\U[[:xdigit:]]{8}|\\x[[:xdigit:]]{2}|\\.|%[[:xdigit:]]{2}|&#?\w{1,8};`)
})

// unescape undoes the escapes of JSON, Go, shells, URLs and HTML.
func unescape(s string) string {
	for range maxEscapes {
		if !strings.ContainsAny(s, `\%&`) {
			break
		}
		s = escapes().ReplaceAllStringFunc(s, unescapeOne)
	}
	return s
}

func unescapeOne(escape string) (text string) {
	switch {
	case escape[0] == '&':
		return html.UnescapeString(escape)
	case escape[0] == '%':
		escape = `\x` + escape[1:]
	case json.Unmarshal([]byte(`"`+escape+`"`), &text) == nil: // only JSON knows surrogate pairs
		return text
	}
	text, err := strconv.Unquote(`"` + escape + `"`)
	if err != nil {
		return escape[1:]
	}
	return text
}
