package child

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sync/semaphore"
	"golang.org/x/term"
)

// ErrNoTerminal is returned by Prompt if there is no terminal to ask at.
var ErrNoTerminal = errors.New("there is no terminal")

// A Terminal lends this process's terminal to one program or prompt at a time.
// A nil Terminal lends it to none. It is safe for concurrent use.
type Terminal struct {
	turn *semaphore.Weighted
}

// NewTerminal returns nil unless allowed is set.
func NewTerminal(allowed bool) *Terminal {
	if !allowed {
		return nil
	}
	return &Terminal{turn: semaphore.NewWeighted(1)}
}

// borrow waits for the terminal. Giving it back also restores its settings, since
// a program that is killed while it reads a password leaves the echo off.
func (t *Terminal) borrow(ctx context.Context) (giveBack func(), err error) {
	if err := t.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	fd := int(os.Stdin.Fd())
	settings, noTerminal := term.GetState(fd)
	return func() {
		if noTerminal == nil && ctx.Err() != nil {
			_ = term.Restore(fd, settings) // it fails only if the terminal has gone
		}
		t.turn.Release(1)
	}, nil
}

// Prompt shows a question, and returns the line that the user types.
func (t *Terminal) Prompt(ctx context.Context, question string) (string, error) {
	if t == nil {
		return "", ErrNoTerminal
	}
	giveBack, err := t.borrow(ctx)
	if err != nil {
		return "", err
	}
	defer giveBack()
	input, err := os.Open(terminalDevice)
	if err != nil {
		return "", ErrNoTerminal
	}
	fmt.Fprint(os.Stderr, question)
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(input).ReadString('\n') // the end of input is an empty answer
		typed <- strings.TrimSpace(line)
	}()
	defer func() { go input.Close() }() // this ends the read, but on some systems only once a line is typed
	select {
	case line := <-typed:
		return line, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
