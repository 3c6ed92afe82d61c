package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/podcheck"
	"github.com/ctxchain/ctxchain/resolve"
)

// The marks of a checklist.
const (
	passed   = "ok"
	passOver = "-" // it did not help, and did not decide the outcome
)

var marks = map[podcheck.Outcome]string{podcheck.Works: passed, podcheck.Fails: "FAIL", podcheck.Unknown: "?"}

// A checklist prints what became of one image.
type checklist struct {
	out    io.Writer
	failed string // the mark of what has failed
	shown  string // the logins that were printed last
}

func (c *checklist) item(mark, what, text string) {
	fmt.Fprintf(c.out, "  %-4s  %-8s  %s\n", mark, what, text)
}

func printChecklist(out io.Writer, g *group, withPods bool) {
	c := checklist{out: out, failed: marks[g.Outcome]}
	if withPods {
		fmt.Fprintf(out, "%s (%s)\n", g.Image.Input, g.whose())
	} else {
		fmt.Fprintln(out, g.Image.Input)
	}
	if g.Image.Skipped && g.OK {
		c.item(passed, "skipped", "it is expected to be on the node already")
	}
	c.printReads(g.Reads)
	noneFailed := !slices.ContainsFunc(g.Reads, func(read resolve.Read) bool { return !read.OK })
	if g.Error == nil && g.Platform != "" {
		c.item(passed, "platform", g.Platform)
	} else if g.Error != nil && g.Error.Reason == keychain.NotFound && g.Platform == "" && g.Platforms != nil && noneFailed {
		c.item(c.failed, "platform", "it has "+strings.Join(g.Platforms, ", "))
	}

	if g.Kubelet != "" {
		fmt.Fprintln(out, "  kubelet:", g.Kubelet)
	}
	if g.Error != nil {
		fmt.Fprintf(out, "  cause: %s: %s\n  fix:   %s\n", g.Error.Reason, g.Cause, strings.ReplaceAll(g.Fix, "\n", "\n         "))
	}
	switch {
	case g.Unknown != "":
		fmt.Fprintf(out, "  Cannot tell: %s.\n", g.Unknown)
	case g.OnNode:
		fmt.Fprintln(out, "  The image is on the node already, so no pull is needed.")
	case g.OK:
		fmt.Fprintln(out, "  A pull would work.")
	}
}

// printReads prints each read. Of the layers that one host has given at once, it prints one and counts the rest.
func (c *checklist) printReads(reads []resolve.Read) {
	isPlain := func(read resolve.Read) bool { return read.Part == resolve.PartLayer && read.OK && len(read.Hosts) == 1 }
	plain := slices.DeleteFunc(slices.Clone(reads), func(read resolve.Read) bool { return !isPlain(read) })
	if len(plain) < 2 {
		plain = nil
	}
	var failed []resolve.Read
	for _, read := range reads {
		switch {
		case !read.OK:
			failed = append(failed, read)
		case plain == nil || !isPlain(read):
			c.printRead(read)
		}
	}
	if plain != nil {
		c.item(passed, "layer", fmt.Sprintf("%d layers from %s", len(plain), plain[0].Hosts[0].Host))
	}
	for _, read := range failed {
		c.printRead(read)
	}
}

// printRead prints the hosts that were asked for one part, with the logins if they differ from those printed last.
func (c *checklist) printRead(read resolve.Read) {
	for i, host := range read.Hosts {
		mark := passOver
		if i == len(read.Hosts)-1 && !read.OK {
			mark = c.failed
		}
		if host.Reason != "" && mark == passOver {
			c.item(mark, string(read.Part), fmt.Sprintf("at %s: %s: %s", host.Host, host.Reason, host.Message))
			continue
		}
		c.printLogins(host.Trace)
		if host.Reason != "" {
			c.item(mark, string(read.Part), fmt.Sprintf("at %s: %s", host.Host, host.Reason))
		} else {
			c.item(passed, string(read.Part), fmt.Sprintf("%.19s from %s", read.Digest, host.Host))
		}
	}
}

func (c *checklist) printLogins(trace keychain.Trace) {
	if accepted, ok := trace.Accepted(); ok {
		if accepted.Source == c.shown {
			return
		}
		c.shown = accepted.Source
	}
	for _, step := range trace {
		switch {
		case step.Outcome == keychain.OutcomeAccepted:
			c.item(passed, "login", step.Source)
		case step.Outcome == keychain.OutcomeRefused:
			c.item(passOver, "login", step.Source+": refused")
		case step.Source == "" && step.Outcome != keychain.OutcomeEmpty:
			c.item(passOver, "login", step.String())
			continue
		}
		for _, note := range step.Notes {
			c.item(passOver, "login", note)
		}
	}
}
