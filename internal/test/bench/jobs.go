package main

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// jobs run in the child processes, and return their cell of the table, if they know it.
var jobs = map[string]func(who string, args []string) string{
	"warm": func(who string, args []string) string {
		login := contenderOf(who, must(strconv.Atoi(args[1]))).login(args[0])
		return fmt.Sprintf("%.2f µs", nanoseconds(func(b *testing.B) {
			for b.Loop() {
				login()
			}
		})/1000)
	},
	"scale": func(who string, _ []string) string {
		login := contenderOf(who, 0).login(privateRepo)
		parallel := func(b *testing.B) {
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					login()
				}
			})
		}
		all := nanoseconds(parallel)
		runtime.GOMAXPROCS(1)
		return fmt.Sprintf("%.1f times", nanoseconds(parallel)/all)
	},
	"hundred": func(who string, args []string) string {
		c := contenderOf(who, 10)
		for range 100 {
			c.mustResolve(context.Background(), privateRepo+":v1", args[0])
		}
		return ""
	},
	"lookups": func(who string, args []string) string {
		c := contenderOf(who, 10)
		for _, repo := range args {
			c.mustResolve(context.Background(), privateHost+"/"+repo+":v1", fixedDigest)
		}
		return ""
	},
	"overhead": func(who string, args []string) string { return overhead(who, args[0] == "deadline") },
	"load":     func(who string, args []string) string { return underLoad(who, args[0]) },
	"herd": func(who string, _ []string) string {
		var callers sync.WaitGroup
		login := contenderOf(who, 0).login(ecrRepo)
		for range 500 {
			callers.Go(login)
		}
		callers.Wait()
		return ""
	},
	"hung": func(who string, _ []string) string {
		const patience = time.Minute
		c := contenderOf(who, 0)
		var cells []string
		for range 2 {
			ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
			began, done := time.Now(), make(chan error, 1)
			go func() {
				_, err := c.digest(ctx, publicImage)
				cancel()
				done <- err
			}()
			select {
			case err := <-done:
				cell := time.Since(began).Round(time.Millisecond).String()
				if err != nil {
					cell = "fails after " + cell
				}
				cells = append(cells, cell)
			case <-time.After(patience):
				return strings.Join(append(cells, "no return in "+patience.String()), ", then ")
			}
		}
		return strings.Join(cells, ", then ")
	},
}

// nanoseconds returns the median of five runs of a benchmark, per operation.
func nanoseconds(benchmark func(*testing.B)) float64 {
	testing.Init()
	check(flag.Set("test.benchtime", "400ms"))
	runs := make([]float64, 5)
	for i := range runs {
		result := testing.Benchmark(benchmark)
		runs[i] = float64(result.T.Nanoseconds()) / float64(result.N)
	}
	return median(runs)
}
