package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

// hostsProvider is the name that a trace gives to a login from a node's files, such as registries.yaml.
const hostsProvider = "hosts"

func printJSON(out io.Writer, result resolve.Result) {
	line := struct {
		resolve.Image
		Reference string          `json:"image,omitempty"`
		Error     *keychain.Error `json:"error,omitempty"`
	}{Image: result.Image}
	if !errors.As(result.Err, &line.Error) {
		line.Reference = result.Image.String()
	}
	_ = json.NewEncoder(out).Encode(line) // it fails only if stdout is gone
}

// printMirror says which host answered, unless that was the image's own registry.
func printMirror(out io.Writer, image resolve.Image) {
	registry, _, _ := strings.Cut(image.Repository, "/")
	if image.Host != "" && strings.TrimSuffix(image.Host, ":443") != strings.TrimSuffix(registry, ":443") {
		fmt.Fprintf(out, "digest: %s: answered by the mirror %s\n", image.Input, image.Host)
	}
}

// explain prints the lookup's trace, with a row for each provider that it did not ask.
func explain(out io.Writer, result resolve.Result, sources []keychain.Provider) {
	name, trace := result.Image.Input, result.Image.Trace
	var failure *keychain.Error
	if errors.As(result.Err, &failure) {
		name, trace = failure.Target, failure.Trace
	}
	switch {
	case result.Image.Pinned:
		fmt.Fprintf(out, "%s is pinned already, so nothing was asked\n\n", name)
		return
	case result.Image.Skipped:
		fmt.Fprintf(out, "%s is on the skip list, so nothing was asked\n\n", name)
		return
	}

	fmt.Fprintln(out, name)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  PROVIDER\tSOURCE\tOUTCOME\tDETAIL")
	rows := func(provider string, otherwise keychain.Step) {
		steps := slices.DeleteFunc(slices.Clone(trace), func(s keychain.Step) bool { return s.Provider != provider })
		if len(steps) == 0 {
			steps = append(steps, otherwise)
		}
		for _, s := range steps {
			fmt.Fprintf(table, "  %s\t%s\t%s\t%s\n", cmp.Or(provider, "-"), cmp.Or(s.Source, "-"), s.Outcome, cmp.Or(s.Detail(), "-"))
		}
	}
	if slices.ContainsFunc(trace, func(s keychain.Step) bool { return s.Provider == hostsProvider }) {
		rows(hostsProvider, keychain.Step{})
	}
	for _, source := range sources {
		rows(source.Name(), keychain.Step{Outcome: keychain.OutcomeNotAsked})
	}
	rows("", keychain.Step{Source: "anonymous", Outcome: keychain.OutcomeNotAsked})
	table.Flush()
	fmt.Fprintln(out)
}
