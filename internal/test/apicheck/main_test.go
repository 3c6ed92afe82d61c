package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const sample = `package shop

import "example.test/m/internal/stock"

const Limit = 10
const Red Color = "red"
var Default *Cart
type Color string
type Item = stock.Item

type Cart struct {
	base
	Owner string ` + "`json:\"owner,omitempty\" yaml:\"o\"`" + `
	count int
}

type base struct{ ID int }
func (base) Valid() bool { return true }
func (c *Cart) Add(name string, more ...Item) error { return nil }
func (c *Cart) reset() {}

type Hooks struct{ On map[string]func(event []byte) (ok bool) }
type Store interface{ Load(key string) (any, error) }
type Sealed interface{ Name() string; sealed() }

func Open(path string) {}
func First[T ~int | string](items []T) T { return items[0] }
`

const sampleAPI = `pkg shop, const Limit untyped int = 10
pkg shop, const Red Color = "red"
pkg shop, func First[$0 interface{~int | string}]([]$0) $0
pkg shop, func Open(string)
pkg shop, method (*Cart) Add(string, ...internal/stock.Item) error
pkg shop, method (Cart) Valid() bool
pkg shop, package shop
pkg shop, type Cart struct
pkg shop, type Cart struct, Owner string ` + "`json:\"owner,omitempty\"`" + `
pkg shop, type Cart struct, comparable
pkg shop, type Cart struct, promoted ID int
pkg shop, type Color string
pkg shop, type Hooks struct
pkg shop, type Hooks struct, On map[string]func([]uint8) bool
pkg shop, type Item = internal/stock.Item
pkg shop, type Sealed interface, Name() string
pkg shop, type Sealed interface, unexported methods
pkg shop, type Store interface { Load }
pkg shop, type Store interface, Load(string) (any, error)
pkg shop, type internal/stock.Item struct
pkg shop, type internal/stock.Item struct, Price int
pkg shop, type internal/stock.Item struct, comparable
pkg shop, var Default *Cart
`

// writeModule writes a module whose one public package has the given source.
func writeModule(t *testing.T, source, api string) (dir, baseline string) {
	dir = t.TempDir()
	for name, text := range map[string]string{
		"go.mod":                  "module example.test/m\n\ngo 1.26\n",
		"shop/shop.go":            source,
		"internal/stock/stock.go": "package stock\ntype Item struct{ Price int }\nfunc NotPublic() {}\n",
		"tool/main.go":            "package main\nfunc NotPublic() {}\nfunc main() {}\n",
		"baseline":                api,
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir, filepath.Join(dir, "baseline")
}

func readFile(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestRecordListsEveryFeature(t *testing.T) {
	dir, baseline := writeModule(t, sample, "")
	if err := check(t.Context(), dir, baseline, true); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(sampleAPI, readFile(t, baseline)); diff != "" {
		t.Errorf("baseline (-want +got):\n%s", diff)
	}
}

func TestChanges(t *testing.T) {
	for _, tt := range []struct {
		name, from, to string
		want           string // in the report; "-" marks a change that cannot be recorded
	}{
		{"parameter renamed", "event []byte", "e []uint8", ""},
		{"unexported field added", "count int", "count, total int", ""},
		{"function added", "func Open", "func Close() {}\nfunc Open", "+pkg shop, func Close()"},
		{"field added", "count int", "Count int", "+pkg shop, type Cart struct, Count int"},
		{"method added to a sealed interface", "sealed()", "sealed(); Size()", "+pkg shop, type Sealed interface, Size()"},
		{"function removed", "func Open", "func open", "-pkg shop, func Open(string)"},
		{"signature changed", "path string", "path string, flags ...int", "-pkg shop, func Open(string)"},
		{"struct no longer comparable", "count int", "count []int", "-pkg shop, type Cart struct, comparable"},
		{"method added to an interface", "{ Load(", "{ Close(); Load(", "-pkg shop, type Store interface { Load }"},
		{"interface sealed", "{ Load(", "{ sealed(); Load(", "-pkg shop, type Store interface { Load }"},
		{"constant changed", "Limit = 10", "Limit = 11", "-pkg shop, const Limit untyped int = 10"},
		{"JSON name changed", "owner,", "user,", "-pkg shop, type Cart struct, Owner string"},
		{"receiver made a pointer", "(base) Valid", "(*base) Valid", "-pkg shop, method (Cart) Valid() bool"},
		{"promoted field hidden", "count int", "ID string", "-pkg shop, type Cart struct, promoted ID int"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if !strings.Contains(sample, tt.from) {
				t.Fatalf("the sample has no %q", tt.from)
			}
			dir, baseline := writeModule(t, strings.Replace(sample, tt.from, tt.to, 1), sampleAPI)
			err := check(t.Context(), dir, baseline, false)
			if (err == nil) != (tt.want == "") || (err != nil && !strings.Contains(err.Error(), "\n"+tt.want)) {
				t.Fatalf("got %v, want %q", err, tt.want)
			}

			err = check(t.Context(), dir, baseline, true)
			if strings.HasPrefix(tt.want, "-") {
				if err == nil || readFile(t, baseline) != sampleAPI {
					t.Errorf("a breaking change was recorded; error: %v", err)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			if err := check(t.Context(), dir, baseline, false); err != nil {
				t.Errorf("after recording: %v", err)
			}
		})
	}
}
