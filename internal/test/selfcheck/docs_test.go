package selfcheck

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// files returns the text of the repository's files with this extension, by path.
func files(t *testing.T, extension string) map[string]string {
	root, texts := os.DirFS("../../.."), map[string]string{}
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != extension {
			return err
		}
		data, err := fs.ReadFile(root, name)
		texts[name] = string(data)
		return err
	})
	if err != nil || len(texts) == 0 {
		t.Fatalf("%d %s files: %v", len(texts), extension, err)
	}
	return texts
}

func folded(text string) string { return strings.Join(strings.Fields(text), " ") }

// A block compiles if it stands in a Go file; snippets_test.go holds those that stand nowhere else.
func TestCodeInDocsCompiles(t *testing.T) {
	var code strings.Builder
	for _, text := range files(t, ".go") {
		code.WriteString(folded(text))
	}
	for name, page := range files(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllStringSubmatch(page, -1) {
			if !strings.Contains(code.String(), folded(block[1])) {
				t.Errorf("%s has code that no Go file has:\n%s", name, block[1])
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for name, page := range files(t, ".md") {
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[#)]`).FindAllStringSubmatch(page, -1) {
			if _, err := os.Stat(path.Join("../../..", path.Dir(name), link[1])); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestEveryReasonHasARow(t *testing.T) {
	reasons := regexp.MustCompile(`Reason = "(\w+)"`).FindAllStringSubmatch(files(t, ".go")["keychain/error.go"], -1)
	page := files(t, ".md")["docs/troubleshooting.md"]
	for _, reason := range reasons {
		if !strings.Contains(page, "\n| `"+reason[1]+"` |") {
			t.Errorf("the troubleshooting page has no row for %s", reason[1])
		}
	}
	if len(reasons) == 0 {
		t.Error("no reason was found")
	}
}
