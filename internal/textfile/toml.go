package textfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/ctxchain/ctxchain/internal/errs"
)

// TOML decodes data. Its errors give a position, and never the library's
// own message, which may quote the file.
func TOML[T any](data []byte, into *T) error {
	if err := checkTOML(data); err != nil {
		return err
	}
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

// The library compares each key with all that came before it, and recurses for each part of one.
const maxKeys, maxKeyParts, maxKeyBytes = 10_000, 32, 4 << 10

// checkTOML refuses a file that is past a limit. It leaves other faults to the decoder.
func checkTOML(data []byte) error {
	if err := CheckValues(data, "=.,[{"); err != nil {
		return err
	}
	keys := keySet{}
	var table []string
	var parser unstable.Parser
	for parser.Reset(data); parser.NextExpression(); {
		expression, prefix := parser.Expression(), table
		if expression.Kind != unstable.KeyValue {
			prefix = nil
		}
		path, err := keys.add(prefix, expression)
		if err != nil {
			return err
		}
		if expression.Kind != unstable.KeyValue {
			table = path
		}
	}
	return nil
}

// A keySet holds the full names of keys. Those in the tables of one array are the same.
type keySet map[string]bool

// add adds the keys of a node that is below path, and returns the node's own path.
func (s keySet) add(path []string, node *unstable.Node) ([]string, error) {
	if node.Kind == unstable.KeyValue || node.Kind == unstable.Table || node.Kind == unstable.ArrayTable {
		for part := node.Key(); part.Next(); {
			path = append(slices.Clip(path), string(part.Node().Data))
			name := strings.Join(path, "\x00")
			s[name] = true
			if len(s) > maxKeys || len(path) > maxKeyParts || len(name) > maxKeyBytes {
				return nil, errors.New("is past the limit of 10,000 different keys, or of 32 parts and 4 KiB for one")
			}
		}
	}
	for child := node.Children(); child.Next(); {
		if _, err := s.add(path, child.Node()); err != nil {
			return nil, err
		}
	}
	return path, nil
}
