// Bench measures ctxchain and its peers on the same fakes, and prints a table.
//
//	go run -C internal/test/bench .
//	go run -C internal/test/bench . -who ctxchain -tsv
//
// The second command prints one column, in a form that a script can read. The
// program uses only ctxchain's public API. So to measure an older commit, copy this
// directory to the same path in a checkout of that commit, and run it there.
//
// Each measurement has a process of its own, since k8schain keeps global state.
// Those reach the fakes through a proxy on loopback that leads nowhere else, and
// every metadata variable points at loopback too. No Azure registry is looked up:
// k8schain's managed identity path cannot be pointed at a fake.
//
// The k8schain column looks up digests with plain remote.Head calls. The
// go-containerregistry column keeps a remote.Puller, and so keeps its tokens.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

// The contenders.
const (
	ours       = "ctxchain"
	peer       = "k8schain"
	oras       = "oras-go"
	ggcr       = "go-containerregistry"
	containerd = "containerd"
)

// everyone lists the contenders in the order of the table's columns.
var everyone = []string{ours, peer, oras, ggcr, containerd}

func main() {
	log.SetFlags(0)
	who := flag.String("child", "", "run one job as this contender; the program passes it to itself")
	only := flag.String("only", "", "run only the rows whose title contains this")
	column := flag.String("who", "", "measure only this contender: "+strings.Join(everyone, ", "))
	tsv := flag.Bool("tsv", false, "print only the table, with one tab between cells")
	flag.Parse()
	if *who != "" {
		fmt.Print(jobs[flag.Arg(0)](*who, flag.Args()[1:]))
		return
	}

	columns := everyone
	if *column != "" {
		if !slices.Contains(everyone, *column) {
			log.Fatalf("-who must be one of %s", strings.Join(everyone, ", "))
		}
		columns = []string{*column}
	}
	if *tsv {
		printTable(os.Stdout, columns, *only)
		return
	}
	fmt.Printf("%s, %s/%s, %d cores\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	printTable(table, columns, *only)
	check(table.Flush())
}

// printTable measures the rows whose title contains only, and prints them with tabs between cells.
func printTable(w io.Writer, columns []string, only string) {
	fmt.Fprintf(w, "WORK\t%s\n", strings.Join(columns, "\t"))
	for _, r := range rows() {
		takesPart := func(who string) bool { return slices.Contains(r.contenders, who) }
		if !strings.Contains(r.title, only) || !slices.ContainsFunc(columns, takesPart) {
			continue
		}
		log.Println("measuring:", r.title)
		cells := []string{r.title}
		for _, who := range columns {
			cell := "-"
			if takesPart(who) {
				cell = r.measure(who)
			}
			cells = append(cells, cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
}

// child runs a job in a new process, with this one's environment.
func child(who, job string, args ...string) string {
	return output(must(os.Executable()), append([]string{"-child", who, job}, args...)...)
}

func output(program string, args ...string) string {
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Stderr = os.Stderr
	return string(must(cmd.Output()))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
