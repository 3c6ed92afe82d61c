// Apicheck compares the public API of the module in the current directory with
// a baseline, a text file with one line per exported feature. It is run by .ci/api.
//
//	apicheck [-record] baseline
//
// It fails if a line of the baseline is no longer part of the API, which may
// break programs written against a release. It also fails if the API has lines
// that the baseline lacks, since nothing would guard those. With -record it adds
// such lines to the baseline. It never removes one.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
)

func main() {
	record := flag.Bool("record", false, "add new features to the baseline")
	flag.Parse()
	if flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: apicheck [-record] baseline")
		os.Exit(2)
	}
	if err := check(context.Background(), ".", flag.Arg(0), *record); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// check compares the API of the module in dir with the baseline file. If record
// is set and the API has only grown, it updates the file.
func check(ctx context.Context, dir, baseline string, record bool) error {
	data, err := os.ReadFile(baseline)
	if err != nil {
		return err
	}
	recorded := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	current, err := listModule(ctx, dir)
	if err != nil {
		return err
	}
	removed, added := subtract(recorded, current), subtract(current, recorded)
	if record && len(removed) == 0 {
		return os.WriteFile(baseline, []byte(strings.Join(current, "\n")+"\n"), 0o644)
	}
	return errors.Join(
		report("Removed or changed, which would break programs written against a release", "-", removed),
		report("Not in the baseline; .ci/api -record adds these if nothing was removed", "+", added),
	)
}

// subtract returns the lines of a that are not in b.
func subtract(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(line string) bool { return slices.Contains(b, line) })
}

// report returns an error that lists lines as a diff would, or nil if there are none.
func report(heading, sign string, lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	return fmt.Errorf("%s:\n%s%s", heading, sign, strings.Join(lines, "\n"+sign))
}
