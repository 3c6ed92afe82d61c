package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

// digestVariable hands the built program to a copy of a test that runs in another process.
const digestVariable = "E2E_DIGEST"

var (
	tools      = os.Getenv("CTXCHAIN_TOOLS")
	digestPath = os.Getenv(digestVariable)
	// buildEnvironment is the process's own, before any test has moved the home directory.
	buildEnvironment = os.Environ()
)

func TestMain(m *testing.M) {
	if tools == "" {
		fmt.Println("skipped: set CTXCHAIN_TOOLS=$(.ci/tools)")
		return
	}
	if digestPath != "" {
		m.Run()
		return
	}
	dir, err := os.MkdirTemp("", "e2e")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	digestPath = filepath.Join(dir, "digest")
	if out, err := exec.CommandContext(context.Background(), "go", "build", "-C", "../../..", "-o", digestPath, "./examples/digest").CombinedOutput(); err != nil {
		panic(string(out))
	}
	m.Run()
}

// build returns the path of an example's program.
func build(t *testing.T, example string) string {
	program := filepath.Join(t.TempDir(), filepath.Base(example))
	cmd := exec.CommandContext(t.Context(), "go", "build", "-C", "../../../examples/"+example, "-o", program)
	cmd.Env = buildEnvironment
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", example, err, out)
	}
	return program
}

// isolated is rig.Network, with the machine's programs still on PATH. No test here looks up a Google or Azure
// registry without an identity, so gcloud and az are never run.
func isolated(t *testing.T) *keychaintest.Network {
	path := os.Getenv("PATH")
	n := rig.Network(t)
	n.Setenv("PATH", path)
	return n
}

func freeAddress(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	rig.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func portOf(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// serve runs a program until the test ends.
func serve(t *testing.T, program string, args ...string) {
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), &log, &log
	rig.NoError(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("the end of the log of %s:\n%s", program, log.Bytes()[max(log.Len()-2000, 0):])
		}
	})
}

func awaitHTTP(t *testing.T, url string) {
	rig.Eventually(t, func() error {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		return resp.Body.Close()
	})
}

// run runs a program to its end, and returns its output.
func run(t *testing.T, stdin, program string, args ...string) (stdout, stderr string, err error) {
	var out, errs strings.Builder
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errs
	err = cmd.Run()
	return out.String(), errs.String(), err
}

func mustRun(t *testing.T, stdin, program string, args ...string) string {
	t.Helper()
	stdout, stderr, err := run(t, stdin, program, args...)
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", program, err, stdout, stderr)
	}
	return stdout
}
