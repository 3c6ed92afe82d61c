package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

func TestEachRequestIsASpanOfTheLookup(t *testing.T) {
	network := keychaintest.NewNetwork()
	defer network.Close()
	digest := network.GKE().Registry("gcr.io").Push("project/app:v1")

	var out strings.Builder
	image, err := run(t.Context(), "gcr.io/project/app:v1", network.Transport(), &out)
	if err != nil || image.Digest != digest || strings.Contains(out.String(), keychaintest.SecretMark) {
		t.Fatalf("got %v, %v; want %s and no secret in:\n%s", image, err, digest, &out)
	}
	var names []string
	parents := map[string]int{}
	for line := range strings.Lines(out.String()) {
		var span struct {
			Name                string
			SpanContext, Parent struct{ SpanID string }
		}
		if err := json.Unmarshal([]byte(line), &span); err != nil {
			t.Fatal(err)
		}
		names = append(names, span.Name)
		if parents[span.Parent.SpanID]++; span.Name == "Digest" && parents[span.SpanContext.SpanID] != 3 {
			t.Errorf("the lookup's span has %d children, want 3", parents[span.SpanContext.SpanID])
		}
	}
	if want := []string{"HEAD", "GET", "HEAD", "Digest"}; !slices.Equal(names, want) {
		t.Errorf("the spans are %v, want %v", names, want)
	}
}
