package selfcheck

import (
	"os/exec"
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
		{"keychain/keychaintest", "", "", clouds + " " + k8s + " " + providers + " testing"},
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

func TestExamplesImportNothingInternal(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Imports}} {{.TestImports}}", module+"examples/...").Output()
	if err != nil || strings.Contains(string(out), "internal") {
		t.Errorf("%v\n%s", err, out)
	}
}
