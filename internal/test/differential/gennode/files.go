package gennode

import (
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Files maps relative paths to content. A path that ends in a slash is a directory.
type Files map[string]string

// Write creates the files below dir.
func (f Files) Write(dir string) error {
	for name, content := range f {
		parent, base := filepath.Split(name)
		if err := os.MkdirAll(filepath.Join(dir, parent), 0o700); err != nil {
			return err
		}
		if base == "" {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// String prints the files, without the content of certificates and keys.
func (f Files) String() string {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(f)) {
		fmt.Fprintf(&b, "\t--- %s\n", name)
		if !strings.HasPrefix(f[name], "-----BEGIN") {
			for line := range strings.Lines(strings.ReplaceAll(f[name], "\x00", "")) {
				b.WriteString("\t" + strings.ToValidUTF8(line, "?"))
			}
		}
	}
	return b.String()
}

// An Encoding is a way to store text.
type Encoding int

// The encodings. Editors on Windows write the last three.
const (
	UTF8 Encoding = iota
	CRLF
	UTF8WithBOM
	UTF16WithBOM
)

func (e Encoding) encode(text string) string {
	switch e {
	case CRLF:
		return strings.ReplaceAll(text, "\n", "\r\n")
	case UTF8WithBOM:
		return "\ufeff" + text
	case UTF16WithBOM:
		return string(must(binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text)))))
	default:
		return text
	}
}

// A tomlWriter writes keys, and leaves out those that have their zero value.
type tomlWriter struct{ strings.Builder }

func (w *tomlWriter) line(text string) {
	if text != "" {
		w.WriteString(text + "\n")
	}
}

// raw writes a value that is in TOML's syntax already.
func (w *tomlWriter) raw(key, value string) {
	if value != "" {
		w.line(key + " = " + value)
	}
}

func (w *tomlWriter) text(key, value string) {
	if value != "" {
		w.raw(key, strconv.Quote(value))
	}
}

func (w *tomlWriter) flag(key string, value bool) {
	if value {
		w.raw(key, "true")
	}
}

// list writes an empty list too, but not a nil one.
func (w *tomlWriter) list(key string, values []string) {
	if values == nil {
		return
	}
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = strconv.Quote(value)
	}
	w.raw(key, "["+strings.Join(quoted, ", ")+"]")
}

// A CertDir says which loose certificates a host's directory has.
type CertDir struct{ CA, Client bool }

func (c CertDir) addTo(files Files, dir string) {
	files[dir+"/"] = ""
	if c.CA {
		files[dir+"/ca.crt"] = privateCA.certPEM()
	}
	if c.Client {
		files[dir+"/client.cert"], files[dir+"/client.key"] = clientA.certPEM(), clientA.keyPEM()
	}
}
