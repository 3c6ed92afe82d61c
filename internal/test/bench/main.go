// Bench measures ctxchain, k8schain and oras-go on the same fakes, and prints a table.
//
//	go run -C internal/test/bench .
//
// Each measurement has a process of its own, since k8schain keeps global state.
// Those reach the fakes through a proxy on loopback that leads nowhere else, and
// every metadata variable points at loopback too. No Azure registry is looked up:
// k8schain's managed identity path cannot be pointed at a fake.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"text/tabwriter"
)

// The contenders.
const (
	ours = "ctxchain"
	peer = "k8schain"
	oras = "oras-go"
)

func main() {
	log.SetFlags(0)
	who := flag.String("child", "", "run one job as this contender; the program passes it to itself")
	only := flag.String("only", "", "run only the rows whose title contains this")
	flag.Parse()
	if *who != "" {
		fmt.Print(jobs[flag.Arg(0)](*who, flag.Args()[1:]))
		return
	}

	fmt.Printf("%s, %s/%s, %d cores\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "WORK\t%s\t%s\t%s\n", ours, peer, oras)
	for _, r := range rows() {
		if !strings.Contains(r.title, *only) {
			continue
		}
		log.Println("measuring:", r.title)
		cells := []string{r.title, "-", "-", "-"}
		for i, who := range []string{ours, peer, oras}[:r.contenders] {
			cells[i+1] = r.measure(who)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	check(table.Flush())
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
