// Package child runs other programs, such as credential helpers. It limits their
// output, and kills them and their descendants when the context ends.
package child

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/ctxchain/ctxchain/internal/textfile"
)

const (
	// MaxOutput is the most bytes that a program may write to standard output.
	MaxOutput = 1 << 20
	// maxStderr is how much of standard error is kept. The rest is discarded.
	maxStderr = 64 << 10
	// pipeDelay is how long Run waits for the output pipes to close after the
	// program has exited. A descendant, such as an agent, may keep them open.
	pipeDelay = time.Second
)

var (
	// ErrTooMuch is returned for a program that writes more than MaxOutput bytes.
	ErrTooMuch = errors.New("printed more than the limit of 1 MiB")
	// ErrCannotStart is wrapped by the error for a program that is missing or cannot be executed.
	ErrCannotStart = errors.New("cannot be started")
)

// A Command is a program to run.
type Command struct {
	Path  string // looked up on PATH if it has no separator
	Args  []string
	Env   []string // added to this process's environment
	Stdin []byte
	// Terminal, unless it is nil, lets the program prompt the user. The program then
	// writes to this process's standard error and, if Stdin is nil, reads its standard input.
	Terminal *Terminal

	shellLine string // the command line, if Shell made this Command
}

// Output is what a program printed. It may contain secrets, so never put it in an
// error or a log.
type Output struct {
	Stdout, Stderr []byte
}

// Run runs the program and waits for it to exit. If ctx ends first, Run kills the
// program and its descendants and returns ctx's error. If the program exits with a
// failure, Run returns its output as well as an error. The error's text never
// includes any output.
func (c Command) Run(ctx context.Context) (Output, error) {
	runCtx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stdout, stderr := &limitedBuffer{limit: MaxOutput, onOverflow: stop}, &limitedBuffer{limit: maxStderr, onOverflow: func(error) {}}

	cmd := exec.CommandContext(runCtx, c.Path, c.Args...)
	cmd.Env = append(os.Environ(), c.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(c.Stdin), stdout, stderr
	cmd.SysProcAttr = attributes(c)
	cmd.Cancel = func() error { return killTree(cmd.Process) }
	cmd.WaitDelay = pipeDelay
	if c.Terminal != nil {
		giveBack, err := c.Terminal.borrow(runCtx)
		if err != nil {
			return Output{}, err
		}
		defer giveBack()
		cmd.Stderr = os.Stderr
		if c.Stdin == nil {
			cmd.Stdin = os.Stdin
		}
	}
	if err := cmd.Start(); err != nil {
		return Output{}, startError(ctx, err)
	}
	err := cmd.Wait()
	if err != nil {
		killOrphans(cmd.Process)
	}

	out := Output{textfile.Decode(stdout.data), stderr.data}
	switch {
	case errors.Is(context.Cause(runCtx), ErrTooMuch):
		return Output{}, ErrTooMuch
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return out, nil
	case ctx.Err() != nil:
		return Output{}, ctx.Err()
	}
	return out, fmt.Errorf("ended with %s", cmd.ProcessState)
}

// startError returns the error for a program that did not start. It leaves out the
// program's path, which the caller knows.
func startError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Errorf("%w: %w", ErrCannotStart, err)
}

// A limitedBuffer keeps the first limit bytes written to it and discards the rest.
// It needs no lock: os/exec writes to it from one goroutine, and Run reads it only
// after Wait has returned.
type limitedBuffer struct {
	limit      int
	onOverflow func(error) // each Write that does not fit calls it with ErrTooMuch
	data       []byte
}

func (c *limitedBuffer) Write(p []byte) (int, error) {
	room := c.limit - len(c.data)
	c.data = append(c.data, p[:min(len(p), room)]...)
	if len(p) > room {
		c.onOverflow(ErrTooMuch)
	}
	return len(p), nil
}
