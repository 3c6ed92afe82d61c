package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

// The marks of a checklist.
const (
	passed   = "ok"
	passOver = "-" // it did not help, and did not decide the outcome
	failed   = "FAIL"
)

func printChecklists(out io.Writer, s *subject, diagnoses []diagnosis) {
	for i, d := range diagnoses {
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintln(out, d.Image.Input)
		item := func(mark, what, text string) { fmt.Fprintf(out, "  %-4s  %-8s  %s\n", mark, what, text) }
		if d.Image.Skipped {
			item(passed, "skipped", "it is expected to be on the node already")
		}
		var shown keychain.Trace
		for _, read := range d.Reads {
			shown = printRead(item, read, shown)
		}
		if offered := strings.Join(d.Platforms, ", "); d.Platform != "" && d.OK {
			item(passed, "platform", d.Platform)
		} else if !d.OK && d.Error.Reason == keychain.NotFound && d.Platform == "" && offered != "" && d.Reads[len(d.Reads)-1].OK {
			item(failed, "platform", "it has "+offered)
		}
		if d.OK {
			fmt.Fprintln(out, "  A pull would work.")
		} else {
			fmt.Fprintf(out, "  cause: %s: %s\n  fix:   %s\n", d.Error.Reason, d.Cause, strings.ReplaceAll(d.Fix, "\n", "\n         "))
		}
	}
	if len(s.notes) > 0 {
		fmt.Fprintln(out, "\n"+strings.Join(s.notes, "\n"))
	}
}

// printRead prints the hosts that were asked for one part. It prints the logins
// only if they differ from those shown last, and returns the ones shown.
func printRead(item func(mark, what, text string), read resolve.Read, shown keychain.Trace) keychain.Trace {
	for i, host := range read.Hosts {
		mark := passOver
		if i == len(read.Hosts)-1 && !read.OK {
			mark = failed
		}
		if host.Reason != "" && mark == passOver {
			item(mark, string(read.Part), fmt.Sprintf("at %s: %s: %s", host.Host, host.Reason, host.Message))
			continue
		}
		if host.Trace.String() != shown.String() {
			printLogins(item, host.Trace)
			shown = host.Trace
		}
		if host.Reason != "" {
			item(mark, string(read.Part), fmt.Sprintf("at %s: %s", host.Host, host.Reason))
		} else {
			item(passed, string(read.Part), fmt.Sprintf("%.19s from %s", read.Digest, host.Host))
		}
	}
	return shown
}

func printLogins(item func(mark, what, text string), trace keychain.Trace) {
	for _, step := range trace {
		switch {
		case step.Outcome == keychain.OutcomeAccepted:
			item(passed, "login", step.Source)
		case step.Outcome == keychain.OutcomeRefused:
			item(passOver, "login", step.Source+": refused")
		case step.Source == "" && step.Outcome != keychain.OutcomeEmpty:
			item(passOver, "login", step.String())
			continue
		}
		for _, note := range step.Notes {
			item(passOver, "login", note)
		}
	}
}
