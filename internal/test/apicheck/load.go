package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// A listedPackage is the part of the output of "go list -json" that is needed here.
type listedPackage struct {
	ImportPath, Name string
	Export           string // the file in which the compiler left the package's types
	Module           struct{ Path string }
}

// listModule returns the sorted features of every public package of the module
// in dir, as built for this system without build tags.
func listModule(ctx context.Context, dir string) ([]string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", "list", "-export", "-json=ImportPath,Name,Export,Module", "./...")
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w\n%s", err, &stderr)
	}
	var lines []string
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var listed listedPackage
		if err := decoder.Decode(&listed); err != nil {
			return nil, fmt.Errorf("go list: %w", err)
		}
		// A directory that holds only tests has no export data.
		if listed.Name == "main" || isInternal(listed.ImportPath) || listed.Export == "" {
			continue
		}
		// Export data includes the types that it needs from other packages, so one file is enough.
		open := func(string) (io.ReadCloser, error) { return os.Open(listed.Export) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(listed.ImportPath)
		if err != nil {
			return nil, err
		}
		lines = append(lines, listPackage(listed.Module.Path, pkg)...)
	}
	slices.Sort(lines)
	return slices.Compact(lines), nil
}

func isInternal(importPath string) bool {
	return slices.Contains(strings.Split(importPath, "/"), "internal")
}
