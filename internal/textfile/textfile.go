// Package textfile reads configuration files, including those that an editor saved
// with a byte order mark, as UTF-8 or UTF-16. The files may hold secrets, so errors
// say what is wrong without quoting any value.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ctxchain/ctxchain/internal/errs"
)

// MaxSize is the size in bytes of the largest file that can be read.
const MaxSize = 16 << 20

var (
	// ErrTooLarge is returned for a file of more than MaxSize bytes.
	ErrTooLarge = errors.New("larger than the limit of 16 MiB")
	// ErrDirectory is returned for a directory.
	ErrDirectory = errors.New("is a directory")

	errNotText = errors.New("holds NUL bytes, as a binary file does, or UTF-16 without a byte order mark; save it as UTF-8 text")
)

// Read returns the text of the file at path as UTF-8. Its errors do not include
// the path; the caller adds it.
func Read(path string) ([]byte, error) {
	data, err := ReadBytes(path)
	if err != nil {
		return nil, err
	}
	return Text(data)
}

// Text is like Read, for the bytes of a file.
func Text(data []byte) ([]byte, error) {
	if data = Decode(data); bytes.IndexByte(data, 0) >= 0 {
		return nil, errNotText
	}
	return data, nil
}

// ReadBytes is like Read, but returns the bytes as they are, for a file that may
// be binary.
func ReadBytes(path string) (_ []byte, err error) {
	defer func() {
		if pathErr, ok := errs.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
	}()
	info, err := os.Stat(path)
	switch {
	case path == os.DevNull:
		return nil, nil
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, ErrDirectory
	case !info.Mode().IsRegular(): // opening a pipe would wait for a writer, past any deadline
		return nil, errors.New("is not a regular file")
	case info.Size() > MaxSize:
		return nil, ErrTooLarge
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	return data, err
}

// Decode drops a byte order mark, and converts UTF-16 that has one to UTF-8. It
// leaves all other data as it is.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // what is not valid becomes U+FFFD, and is no error
	return text
}

// position describes a byte offset in data as a line and a column, counted from 1.
func position(data []byte, offset int64) string {
	before := data[:min(max(offset, 0), int64(len(data)))]
	column := len(before) - bytes.LastIndexByte(before, '\n') - 1
	return fmt.Sprintf("line %d, column %d", 1+bytes.Count(before, []byte("\n")), max(column, 1))
}

// CheckValues refuses a text that would take too long, or too much memory, to parse. marks
// are the characters that may begin a key or a value. They are counted wherever they stand.
func CheckValues(data []byte, marks string) error {
	const maxValues = 300_000
	values := 0
	for _, mark := range []byte(marks) {
		values += bytes.Count(data, []byte{mark})
	}
	if values > maxValues {
		return fmt.Errorf("has more than the limit of 300,000 keys and values, as counted by the characters %s", marks)
	}
	return nil
}
