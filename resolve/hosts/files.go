package hosts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ctxchain/ctxchain/internal/textfile"
)

// in puts the name of a file or a key before err, if there is an error.
func in(place string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", place, err)
}

// parseFile calls parse with the text of a file. An empty path names none. Its errors name the file.
func parseFile(path string, parse func(text []byte) error) error {
	if path == "" {
		return nil
	}
	text, err := textfile.Read(path)
	if err == nil {
		err = parse(text)
	}
	return in(path, err)
}

// listDir returns the sorted names of the directories and of the files in dir. An empty dir names none.
//
// In a mounted ConfigMap or Secret each entry is a symbolic link into "..data",
// which is a link to a directory named for the time. So listDir follows links,
// and leaves out names that begin with two dots.
func listDir(dir string) (dirs, files []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && dir != "" {
		return nil, nil, err
	}
	for _, entry := range entries {
		name := entry.Name()
		switch info, err := os.Stat(filepath.Join(dir, name)); {
		case strings.HasPrefix(name, ".."):
		case errors.Is(err, fs.ErrNotExist): // The kubelet removes a link only after its target.
		case err != nil:
			return nil, nil, err
		case info.IsDir():
			dirs = append(dirs, name)
		default:
			files = append(files, name)
		}
	}
	return dirs, files, nil
}

// relativeTo returns path, starting at dir unless it is absolute or empty.
func relativeTo(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
