package selfcheck

import (
	"go/parser"
	"go/token"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/ctxchain/ctxchain/"

func TestWhatIsLinked(t *testing.T) {
	const (
		aws, google, azure, k8s = "github.com/aws/", "golang.org/x/oauth2", "github.com/Azure/", "k8s.io/"
		clouds                  = aws + " " + google + " cloud.google.com/ " + azure
		providers               = module + "providers"
	)
	for _, tt := range []struct{ pkg, tags, with, without string }{
		{"keychain", "", "", clouds + " " + k8s + " " + providers + " github.com/prometheus/"},
		{"resolve", "", "", clouds + " " + k8s + " " + providers},
		{"keychain/keychaintest", "", "", clouds + " " + k8s + " " + providers + "/internal testing"},
		{"providers/dockerconfig", "", "", clouds + " " + k8s + " " + providers + "/pullsecrets"},
		{"providers/pullsecrets", "", "", clouds + " " + k8s + " " + providers + "/dockerconfig"},
		{"providers/kubeletplugin", "", "", clouds + " " + k8s},
		{"providers/ecr", "", aws, google + " " + azure + " " + k8s},
		{"providers/gcp", "", google, aws + " " + azure + " " + k8s},
		{"providers/acr", "", azure, aws + " " + google + " " + k8s},
		{"providers/cluster/clientgo", "", k8s, aws + " " + azure + " sigs.k8s.io/controller-runtime"},
		{"providers", "", clouds, k8s + " " + providers + "/kubeletplugin"},
		{"examples/digest", "", clouds, k8s + " " + module + "internal/test/rig"},
		{"providers", "disable_aws", google + " " + azure, aws},
		{"providers", "disable_gcp", aws + " " + azure, google + " cloud.google.com/"},
		{"providers", "disable_azure", aws + " " + google, azure + " github.com/AzureAD/"},
		{"providers/k8schain", "disable_pullsecrets", clouds, providers + "/pullsecrets"},
		{"providers/k8schain", "disable_dockerconfig", clouds, providers + "/dockerconfig"},
		// client-go has a use of its own for x/oauth2.
		{"providers/k8schain", "disable_aws,disable_gcp,disable_azure", k8s, aws + " " + azure + " cloud.google.com/ " + google + "/google"},
		{"examples/digest", "disable_aws,disable_gcp,disable_azure,disable_pullsecrets,disable_dockerconfig", "", clouds + " " + providers + "/pullsecrets " + providers + "/dockerconfig"},
	} {
		out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-tags="+tt.tags, module+tt.pkg).Output()
		if err != nil {
			t.Fatal(err)
		}
		for prefixes, want := range map[string]bool{tt.with: true, tt.without: false} {
			for prefix := range strings.FieldsSeq(prefixes) {
				if strings.Contains("\n"+string(out), "\n"+prefix) != want {
					t.Errorf("%s with tags %q links %s: %t", tt.pkg, tt.tags, prefix, !want)
				}
			}
		}
	}
}

// Whoever requires this module gets each of its requirements, so tests may add none that client-go lacks.
func TestNoRequirementIsForTestsAlone(t *testing.T) {
	list := func(args ...string) []string {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-f", "{{with .Module}}{{if not .Indirect}}{{.Path}}{{end}}{{end}}", "-deps"}, args...)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
	}
	allowed := append(list(module+"cli", module+"keychain/...", module+"podcheck", module+"providers/...", module+"examples/..."), "github.com/google/go-cmp", "go.uber.org/goleak")
	for _, required := range list("-test", module+"...") {
		if !slices.Contains(allowed, required) {
			t.Errorf("only tests import %s; move them to a nested module", required)
		}
	}
}

func TestExamplesImportNothingInternal(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Imports}} {{.TestImports}}", module+"examples/...").Output()
	if err != nil || strings.Contains(string(out), "internal") {
		t.Errorf("%v\n%s", err, out)
	}
}

// within reports whether pkg is one of dirs, or is below one.
func within(pkg string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return pkg == dir || strings.HasPrefix(pkg, dir+"/") })
}

// childOf returns the name of the directory directly under parent that holds pkg, or "".
func childOf(parent, pkg string) string {
	rest, ok := strings.CutPrefix(pkg, parent+"/")
	if !ok {
		return ""
	}
	name, _, _ := strings.Cut(rest, "/")
	return name
}

// brokenRule returns the rule that forbids package from to import package to,
// or "" if it may. Paths in this module are relative to its root.
func brokenRule(from, to string) string {
	// Every other directory under providers counts as a provider, so a new one is covered.
	toShared := within(to, "providers/cluster", "providers/internal")
	combinesProviders := from == "providers" || within(from, "providers/k8schain")
	sameProvider := childOf("providers", from) == childOf("providers", to)

	layers := []string{"auth", "redirect", "retry", "connection"}
	fromLayer, toLayer := childOf("resolve/internal", from), childOf("resolve/internal", to)

	switch {
	case within(from, "internal/test"):
		return ""
	case within(to, "internal/test"):
		return "only tests import internal/test"
	case within(from, "internal") && within(to, "keychain", "providers", "resolve"):
		return "internal imports none of keychain, providers and resolve"
	case within(to, "cli") && !within(from, "examples"):
		return "only programs import cli"
	case within(to, "podcheck") && !within(from, "examples"):
		return "only programs import podcheck"
	case from == "keychain/keychaintest" && to == "providers/cluster": // plain types, and no provider
		return ""
	case within(from, "keychain") && within(to, "providers", "resolve"):
		return "keychain imports neither providers nor resolve"
	case within(from, "resolve") && within(to, "providers"):
		return "resolve imports no provider"
	case within(from, "providers") && within(to, "providers") && !toShared && !combinesProviders && !sameProvider:
		return "only providers and providers/k8schain import a provider"
	case slices.Contains(layers, fromLayer) && slices.Contains(layers, toLayer) && fromLayer != toLayer:
		return "no layer of the resolver imports another"
	case within(to, "k8s.io") && !within(from, "providers/cluster/clientgo", "providers/k8schain", "podcheck", "examples"):
		return "in the library, only clientgo, k8schain and podcheck import k8s.io"
	}
	return ""
}

// The files are parsed instead of asking "go list", so that no build tag, file
// suffix or nested module hides an import. Test files may import anything.
func TestImportsFollowTheLayout(t *testing.T) {
	for name, text := range files(t, ".go") {
		if strings.HasSuffix(name, "_test.go") || strings.Contains(name, "/testdata/") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, "\"`")
			if rule := brokenRule(path.Dir(name), strings.TrimPrefix(imported, module)); rule != "" {
				t.Errorf("%s imports %s, but %s", name, imported, rule)
			}
		}
	}
}

func TestImportRules(t *testing.T) {
	for _, tt := range []struct {
		from, to string
		allowed  bool
	}{
		{"providers/new", "providers/ecr", false},
		{"providers/ecr", "providers/new/sub", false},
		{"providers/kubeletplugin", "providers", false},
		{"providers/internal/cloud", "providers/gcp", false},
		{"providers/cluster/clientgo", "providers/pullsecrets", false},
		{"providers/new", "providers/new/sub", true},
		{"providers/new", "providers/cluster", true},
		{"providers/new", "providers/internal/cloud", true},
		{"providers", "providers/new", true},
		{"providers/k8schain", "providers/new", true},
		{"internal/bounded", "keychain", false},
		{"internal/testing", "resolve/hosts", false},
		{"internal/test/rig", "providers/cluster", true},
		{"keychain/keychaintest", "internal/test/rig", false},
		{"keychain/prom", "resolve", false},
		{"resolve/hosts", "providers/cluster", false},
		{"resolve/internal/auth", "resolve/internal/retry", false},
		{"resolve/internal/redirect/sub", "resolve/internal/connection", false},
		{"resolve/internal/auth", "resolve/internal/auth/sub", true},
		{"resolve/internal/auth", "resolve/internal/other", true},
		{"resolve", "resolve/internal/auth", true},
		{"providers/cluster", "k8s.io/api/core/v1", false},
		{"providers/kubeletplugin", "sigs.k8s.io/yaml", true},
	} {
		if rule := brokenRule(tt.from, tt.to); (rule == "") != tt.allowed {
			t.Errorf("%s importing %s: broken rule %q, want allowed = %t", tt.from, tt.to, rule, tt.allowed)
		}
	}
}
