package textfile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/ctxchain/ctxchain/internal/errs"
)

// TOML decodes data. Its errors give a position, and never the library's
// own message, which may quote the file.
func TOML[T any](data []byte, into *T) error {
	err := toml.Unmarshal(data, into)
	if err == nil {
		return nil
	}
	problem := "invalid TOML"
	switch message := err.Error(); {
	case strings.Contains(message, "cannot decode"), strings.Contains(message, "cannot store"):
		problem = "a value has the wrong type"
	case strings.Contains(message, "already"):
		problem = "a key or table is defined twice"
	}
	if located, ok := errs.AsType[*toml.DecodeError](err); ok {
		line, column := located.Position()
		return fmt.Errorf("line %d, column %d: %s", line, column, problem)
	}
	return errors.New(problem)
}
