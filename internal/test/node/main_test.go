package node

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed of the cases")
	cases  = flag.Int("cases", 30, "how many cases each kind of node gets")
	sweep  = flag.String("sweep", "", "in place of random cases, make one for each shape of image and habit of registry that this pattern matches")
	causes = flag.Bool("causes", false, "print the cause and the fix of each failure")
	only   = flag.Int("case", 0, "run only the case of this number")

	tools = os.Getenv("CTXCHAIN_TOOLS")
	// work is the directory of one run. It is set only inside the namespaces.
	work = os.Getenv("NODE_TEST_DIRECTORY")
)

// The addresses of the test's own network, which has only loopback.
const privateAddress, storageAddress, publicAddress = "10.77.0.1", "10.77.0.2", "203.0.113.1"

// enter hides whatever of the machine a kubelet or a runtime would write to, and then runs the tests.
// The kubelet sets three sysctls unless they have its values, so plain files stand in for those.
const enter = `set -e
ip link set lo up
for address in ` + privateAddress + ` ` + storageAddress + ` ` + publicAddress + `; do ip address add $address/32 dev lo; done
cp -a /etc etc; mount --bind etc /etc
rm -rf /etc/hosts /etc/resolv.conf /etc/containerd /etc/containers /etc/docker
echo 'nameserver 127.0.0.1' >/etc/resolv.conf; echo '127.0.0.1 localhost' >/etc/hosts
for directory in /run /var/lib /var/log /var/cache /opt; do mount -t tmpfs none $directory; done
mount --bind /proc/sys /proc/sys; mount -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
  file=$(mktemp sysctl.XXXX); echo ${setting#*=} >$file; mount --bind $file /proc/sys/${setting%=*}
done
exec "$@"`

func TestMain(m *testing.M) {
	switch {
	case tools == "":
		fmt.Println("skipped: set CTXCHAIN_TOOLS=$(.ci/tools)")
	case work != "":
		m.Run()
	default:
		if err := runInNamespaces(); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	}
}

func runInNamespaces() error {
	dir, err := os.MkdirTemp("", "node")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx := context.Background()
	if out, err := exec.CommandContext(ctx, "go", "build", "-C", "../../..", "-o", dir, "./examples/doctor").CombinedOutput(); err != nil {
		return fmt.Errorf("building doctor: %w\n%s", err, out)
	}
	cmd := exec.CommandContext(ctx, "unshare", slices.Concat([]string{"--net", "--mount", "sh", "-c", enter, "sh"}, os.Args)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stdout, os.Stderr
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "CTXCHAIN_TOOLS=" + tools, "NODE_TEST_DIRECTORY=" + dir, "HOME=" + dir, "TMPDIR=" + dir, "SSL_CERT_FILE=" + filepath.Join(dir, "ca.crt")}
	return cmd.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path, text string) string {
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o700))
	return path
}

// serve runs a program until the test ends.
func serve(t *testing.T, program string, args ...string) {
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = t.TempDir(), &log, &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("the end of the log of %s:\n%s", program, log.Bytes()[max(log.Len()-700, 0):])
		}
	})
}

func eventually(t *testing.T, what string, try func() error) {
	t.Helper()
	err := try()
	for end := time.Now().Add(time.Minute); err != nil && time.Now().Before(end); err = try() {
		time.Sleep(200 * time.Millisecond)
	}
	if err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}

// An answer is what doctor has said. Its exit code is 0 for "would work", 1 for "would fail" and 2 for "cannot tell".
type answer struct {
	code                int
	Cause, Fix, Unknown string
	OnNode              bool
}

func askDoctor(t *testing.T, stdin []byte, args ...string) answer {
	cmd := exec.CommandContext(t.Context(), filepath.Join(work, "doctor"), append(args, "-json")...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &stderr
	out, _ := cmd.Output() // the exit code is the answer
	a := answer{code: cmd.ProcessState.ExitCode()}
	lastLine := out[bytes.LastIndexByte(bytes.TrimSpace(out), '\n')+1:]
	if err := json.Unmarshal(lastLine, &a); err != nil {
		a.Unknown = "no verdict: " + stderr.String()
	}
	if strings.Contains(string(out), goodPassword) {
		t.Errorf("doctor has printed a password:\n%s", out)
	}
	return a
}

// A tally counts doctor's answers beside those of its judge.
type tally struct {
	mu                           sync.Mutex
	works, fails, unknown, wrong int
}

// add fails the test if doctor is sure, and its judge disagrees.
func (y *tally) add(t *testing.T, c *testCase, a answer, works bool, judge string) {
	y.mu.Lock()
	defer y.mu.Unlock()
	switch {
	case a.code == 2:
		y.unknown++
		t.Logf("%s: cannot tell (works: %t): %s", c, works, a.Unknown)
	case a.code == 0 && works:
		y.works++
	case a.code == 1 && !works:
		y.fails++
		if *causes {
			t.Logf("%s\n  cause: %s\n  fix: %s\n  the judge: %s", c, a.Cause, a.Fix, judge)
		}
	default:
		y.wrong++
		t.Errorf("%s: doctor exits with %d (%s)\nthe judge (works: %t): %s\nrun it alone with -case %d, after the same flags", c, a.code, a.Cause, works, judge, c.number)
	}
}

func (y *tally) report(t *testing.T, what string) {
	all := y.works + y.fails + y.unknown + y.wrong
	t.Logf("%s: %d cases; both say that %d work and %d fail; doctor cannot tell in %d, and is wrong in %d", what, all, y.works, y.fails, y.unknown, y.wrong)
	if *only == 0 && *sweep == "" && (y.unknown*10 >= all || y.works*5 < all || y.fails*5 < all) {
		t.Errorf("%s: too few cases have a sure verdict of each kind", what)
	}
}

// forEach calls f for a few cases at a time.
func forEach(all []*testCase, f func(*testCase)) {
	var running sync.WaitGroup
	turns := make(chan struct{}, 4)
	for _, c := range all {
		turns <- struct{}{}
		running.Go(func() {
			defer func() { <-turns }()
			f(c)
		})
	}
	running.Wait()
}
