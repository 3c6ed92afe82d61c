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
	return hide([]string{s}, secrets)[0] != s
}

// hide replaces every recognisable part of the secrets in the texts. It compares both
// with their escapes undone, so that it need not know how a server writes them.
func hide(texts, secrets []string) []string {
	if len(secrets) == 0 {
		return texts
	}
	parts := secretParts{fragments: map[string]bool{}, words: map[string]bool{}}
	markers := make([]*marker, len(texts))
	for i, text := range texts {
		text = unescape(text)
		markers[i] = &marker{original: text, text: fold(text), secret: make([]bool, len(text))}
		for start := range len(markers[i].text) - minFragment + 1 {
			parts.fragments[markers[i].text[start:start+minFragment]] = false
		}
	}
	for _, secret := range secrets {
		parts.add(fold(unescape(strings.TrimSpace(visible(secret)))))
		if len(secret) >= minFragment {
			parts.add(fold(base64.RawStdEncoding.EncodeToString([]byte(secret))))
		}
	}

	hidden := slices.Clone(texts)
	for i, m := range markers {
		m.markWords(parts)
		m.markFragments(parts)
		if slices.Contains(m.secret, true) {
			hidden[i] = m.String()
		}
	}
	return hidden
}

// secretParts are the parts of some secrets that a text may show. All are folded.
type secretParts struct {
	fragments map[string]bool // those of the texts; true for each that a secret has too
	words     map[string]bool // shorter than a fragment, and hidden only as whole words
	ordinary  []string        // the secrets that are themselves ordinary words
}

func (p *secretParts) add(secret string) {
	if len(secret) < minFragment {
		p.words[secret] = true // hiding each "a" in a sentence would spell the secret out
	} else if isOrdinary(secret) && !slices.Contains(p.ordinary, secret) {
		p.ordinary = append(p.ordinary, secret)
	}
	for n := minEdge; n < min(minFragment, len(secret)); n++ {
		for _, edge := range []string{secret[:n], secret[len(secret)-n:]} {
			if !isOrdinary(edge) {
				p.words[edge] = true
			}
		}
	}
	for start := range len(secret) - minFragment + 1 {
		fragment := secret[start : start+minFragment]
		if found, inText := p.fragments[fragment]; inText && !found {
			p.fragments[fragment] = true
		}
	}
}

// A marker finds the bytes of one text that belong to secrets.
type marker struct {
	original string
	text     string // folded
	secret   []bool // for each byte
}

// String returns the text with one placeholder for each run of marked bytes.
func (m *marker) String() string {
	var out strings.Builder
	for i, secret := range m.secret {
		switch {
		case !secret:
			out.WriteByte(m.original[i])
		case i == 0 || !m.secret[i-1]:
			out.WriteString(redacted)
		}
	}
	return out.String()
}

// markFragments marks each run of bytes that is made of fragments of secrets.
func (m *marker) markFragments(parts secretParts) {
	start, end := 0, 0
	endRun := func() {
		run := m.text[start:end]
		holds := func(secret string) bool { return strings.Contains(run, secret) }
		if run != "" && (!isOrdinary(run) || slices.ContainsFunc(parts.ordinary, holds)) {
			m.markRun(start, end)
		}
	}
	for i := range len(m.text) - minFragment + 1 {
		if !parts.fragments[m.text[i:i+minFragment]] {
			continue
		}
		if i > end {
			endRun()
			start = i
		}
		end = i + minFragment
	}
	endRun()
}

// markWords marks each place where one of the words stands with no letter or digit beside it.
func (m *marker) markWords(parts secretParts) {
	for start := range len(m.text) {
		for end := start + 1; end < start+minFragment && end <= len(m.text); end++ {
			if !m.inWord(start-1) && !m.inWord(end) && parts.words[m.text[start:end]] {
				m.markRun(start, end)
			}
		}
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
