package child

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// Shell returns the command that runs line in the system's shell.
func Shell(line string) Command {
	return Command{Path: "cmd.exe", shellLine: line}
}

const terminalDevice = "CONIN$"

// attributes hides the console window of a program that may not prompt, and passes
// a shell command line on unchanged.
func attributes(c Command) *syscall.SysProcAttr {
	attrs := &syscall.SysProcAttr{HideWindow: c.Terminal == nil}
	if c.shellLine != "" { // cmd.exe does not undo the quoting that Args would get
		attrs.CmdLine = `cmd.exe /S /C "` + c.shellLine + `"`
	}
	return attrs
}

// killTree kills p and its descendants, or only p if taskkill fails.
func killTree(p *os.Process) error {
	ctx, cancel := context.WithTimeout(context.Background(), pipeDelay)
	defer cancel()
	if exec.CommandContext(ctx, "taskkill", "/T", "/F", "/PID", strconv.Itoa(p.Pid)).Run() == nil {
		return nil
	}
	return p.Kill()
}

// killOrphans does nothing: taskkill cannot find a process's descendants after it
// has exited.
func killOrphans(*os.Process) {}
