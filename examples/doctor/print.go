package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/ctxchain/ctxchain/podcheck"
)

// findings are all that one run has to say.
type findings struct {
	verdicts     []podcheck.Verdict
	files, notes []string
}

func (f findings) has(outcome podcheck.Outcome) bool {
	return slices.ContainsFunc(f.verdicts, func(v podcheck.Verdict) bool { return v.Outcome == outcome })
}

// A group is the verdicts that have one image and one cause. It is a line of -json.
type group struct {
	OK bool `json:"ok"`
	podcheck.Verdict
	Pods  []string `json:"pods,omitempty"`
	Files []string `json:"files,omitempty"`
}

func (f findings) groups() (groups []*group) {
	byCause := map[[4]string]*group{}
	for _, v := range f.verdicts {
		key := [4]string{v.Image.Input, string(v.Outcome), v.Cause, v.Unknown}
		g := byCause[key]
		if g == nil {
			g = &group{OK: v.Outcome == podcheck.Works, Verdict: v, Files: f.files}
			g.Notes = slices.Concat(v.Notes, f.notes)
			byCause[key], groups = g, append(groups, g)
		}
		if v.Pod == nil || v.Pod.Name == "" {
			continue
		}
		if name := quoteIfOdd(v.Pod.Namespace + "/" + v.Pod.Name); len(g.Pods) == 0 || g.Pods[len(g.Pods)-1] != name {
			g.Pods = append(g.Pods, name)
		}
	}
	return groups
}

// quoteIfOdd keeps a name from a file, which no API server has checked, from steering the terminal.
func quoteIfOdd(name string) string {
	if quoted := strconv.Quote(name); quoted != `"`+name+`"` {
		return quoted
	}
	return name
}

func (f findings) print(out io.Writer, opts *options) {
	groups := f.groups()
	var notes []string
	switch {
	case opts.json:
		for _, g := range groups {
			_ = json.NewEncoder(out).Encode(g) // it fails only if the output is gone
		}
		return
	case opts.isSurvey():
		printLines(out, groups)
		notes = []string{"For a checklist and the fix, name one pod: doctor -n NAMESPACE pod/NAME"}
	default:
		several := slices.ContainsFunc(f.verdicts, func(v podcheck.Verdict) bool { return v.Pod != f.verdicts[0].Pod })
		for i, g := range groups {
			if i > 0 {
				fmt.Fprintln(out)
			}
			printChecklist(out, g, several)
		}
	}
	for _, g := range groups {
		for _, note := range g.Notes {
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	if f.files != nil {
		notes = append(notes, "Files that were read: "+strings.Join(f.files, ", "))
	}
	if notes != nil {
		fmt.Fprintln(out, "\n"+strings.Join(notes, "\n"))
	}
}

// printLines prints one line for each group, the worst first.
func printLines(out io.Writer, groups []*group) {
	order := []podcheck.Outcome{podcheck.Fails, podcheck.Unknown, podcheck.Works}
	slices.SortStableFunc(groups, func(a, b *group) int { return slices.Index(order, a.Outcome) - slices.Index(order, b.Outcome) })
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, g := range groups {
		var why []string
		if g.Error != nil {
			why = append(why, fmt.Sprintf("%s: %s", g.Error.Reason, g.Cause))
		}
		if g.Unknown != "" {
			why = append(why, "cannot tell: "+g.Unknown)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", marks[g.Outcome], g.Image.Input, g.whose(), cmp.Or(strings.Join(why, "; "), "-"))
	}
	_ = table.Flush() // it fails only if the output is gone
}

func (g *group) whose() string {
	if len(g.Pods) > 1 {
		return fmt.Sprintf("%s and %d more", g.Pods[0], len(g.Pods)-1)
	}
	return strings.Join(g.Pods, "")
}

// progressOn returns a function that counts on a terminal, or nil for any other output.
func progressOn(stderr io.Writer) func(done, total int) {
	if file, ok := stderr.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return nil
	}
	return func(done, total int) {
		fmt.Fprint(stderr, "\r\x1b[K")
		if done < total {
			fmt.Fprintf(stderr, "checked %d of %d images", done, total)
		}
	}
}
