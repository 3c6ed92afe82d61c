// Package textfile reads configuration files, including those that an editor saved
// as UTF-16 or with a byte order mark. The files may hold secrets, so errors say
// what is wrong without quoting any value.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf16"
)

// MaxSize is the size in bytes of the largest file that can be read.
const MaxSize = 16 << 20

// ErrTooLarge is returned for a file of more than MaxSize bytes.
var ErrTooLarge = errors.New("larger than the limit of 16 MiB")

// Read returns the text of the file at path as UTF-8. Its errors do not include
// the path; the caller adds it.
func Read(path string) ([]byte, error) {
	data, err := ReadBytes(path)
	return Decode(data), err
}

// ReadBytes is like Read, but returns the bytes as they are, for a file that may
// be binary.
func ReadBytes(path string) ([]byte, error) {
	data, err := read(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	}
	return data, err
}

func read(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case path == os.DevNull:
		return nil, nil
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("is a directory")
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
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(file, MaxSize+1)); err != nil {
		return nil, err
	}
	if data.Len() > MaxSize {
		return nil, ErrTooLarge
	}
	return data.Bytes(), nil
}

// Decode converts UTF-16 to UTF-8 and drops a byte order mark. It recognises
// UTF-16 by its byte order mark, or by exactly one of the first two bytes being
// zero, as they are for an ASCII character. Other data is taken to be UTF-8.
func Decode(data []byte) []byte {
	var order binary.ByteOrder
	switch {
	case len(data) < 2:
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		order = binary.LittleEndian
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		order = binary.BigEndian
	}
	if order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	return bytes.TrimLeft(data, "\uFEFF")
}

// position describes a byte offset in data as a line and a column, counted from 1.
func position(data []byte, offset int64) string {
	before := data[:min(max(offset, 0), int64(len(data)))]
	column := len(before) - bytes.LastIndexByte(before, '\n') - 1
	return fmt.Sprintf("line %d, column %d", 1+bytes.Count(before, []byte("\n")), max(column, 1))
}
