package main

import (
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"strings"
)

// A lister collects the features of one package, in the manner of the Go
// project's own API files (https://github.com/golang/go/tree/master/api). A
// change that can break a caller must remove a line; an addition must not.
type lister struct {
	module string
	pkg    *types.Package
	lines  []string

	// hidden holds the module's unexported and internal types that the API mentions.
	// Callers cannot name them, but can use their fields and methods.
	hidden []*types.Named
}

// listPackage returns the features of pkg, in no particular order.
func listPackage(module string, pkg *types.Package) []string {
	l := &lister{module: module, pkg: pkg}
	l.add("package %s", pkg.Name())
	for _, name := range pkg.Scope().Names() {
		if obj := pkg.Scope().Lookup(name); obj.Exported() {
			l.object(obj)
		}
	}
	for i := 0; i < len(l.hidden); i++ { // listing one type may add others
		l.namedType(l.hidden[i])
	}
	return l.lines
}

func (l *lister) add(format string, args ...any) {
	l.lines = append(l.lines, "pkg "+l.shortPath(l.pkg)+", "+fmt.Sprintf(format, args...))
}

func (l *lister) object(obj types.Object) {
	switch obj := obj.(type) {
	case *types.Const:
		l.add("const %s %s = %s", obj.Name(), l.format(obj.Type()), obj.Val().ExactString())
	case *types.Var:
		l.add("var %s %s", obj.Name(), l.format(obj.Type()))
	case *types.Func:
		l.add("func %s%s", obj.Name(), l.signature(obj.Signature()))
	case *types.TypeName:
		switch t := obj.Type().(type) {
		case *types.Alias:
			l.add("type %s%s = %s", obj.Name(), l.typeParams(t.TypeParams()), l.format(t))
		case *types.Named:
			l.namedType(t)
		}
	}
}

func (l *lister) namedType(t *types.Named) {
	name := l.qualified(t.Obj())
	declaration := "type " + name + l.typeParams(t.TypeParams())
	switch underlying := t.Underlying().(type) {
	case *types.Interface:
		l.interfaceType(declaration, underlying)
		return
	case *types.Struct:
		l.add("%s struct", declaration)
		l.fields(declaration, t)
	default:
		l.add("%s %s", declaration, l.format(underlying))
	}

	// Method sets include the methods promoted from embedded fields.
	valueMethods := types.NewMethodSet(t)
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		obj, receiver := method.Obj(), name
		if !obj.Exported() {
			continue
		}
		if valueMethods.Lookup(obj.Pkg(), obj.Name()) == nil {
			receiver = "*" + name
		}
		l.add("method (%s) %s%s", receiver, obj.Name(), l.signature(method.Type().(*types.Signature)))
	}
}

// interfaceType adds a line for each method, and one that names them all. A new
// method breaks callers' implementations, and it changes that last line.
func (l *lister) interfaceType(declaration string, t *types.Interface) {
	if !t.IsMethodSet() { // a type constraint
		l.add("%s %s", declaration, l.format(t))
		return
	}
	var names []string
	sealed := false
	for method := range t.Methods() {
		if !method.Exported() {
			sealed = true
			continue
		}
		names = append(names, method.Name())
		l.add("%s interface, %s%s", declaration, method.Name(), l.signature(method.Signature()))
	}
	if sealed { // callers cannot implement it, so it may grow
		l.add("%s interface, unexported methods", declaration)
		return
	}
	slices.Sort(names)
	l.add("%s interface { %s }", declaration, strings.Join(names, ", "))
}

// fields adds the exported fields of the struct type t, and whether t is comparable.
func (l *lister) fields(declaration string, t *types.Named) {
	if types.Comparable(t) {
		l.add("%s struct, comparable", declaration)
	}
	visited := map[*types.Struct]bool{} // a struct may embed a pointer to itself
	var visit func(s *types.Struct, prefix string)
	visit = func(s *types.Struct, prefix string) {
		visited[s] = true
		for i := range s.NumFields() {
			field := s.Field(i)
			if field.Exported() {
				// A field of an embedded struct counts only if no other hides it.
				if found, _, _ := types.LookupFieldOrMethod(t, true, nil, field.Name()); found == field {
					l.add("%s struct, %s%s", declaration, prefix, l.field(field, s.Tag(i)))
				}
				continue
			}
			// An unexported embedded type has no line, but its exported fields are promoted.
			if inner, ok := structOf(field.Type()); ok && field.Embedded() && !visited[inner] {
				visit(inner, "promoted ")
			}
		}
	}
	visit(t.Underlying().(*types.Struct), "")
}

// structOf returns the struct that t is or points to.
func structOf(t types.Type) (*types.Struct, bool) {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		t = pointer.Elem()
	}
	s, ok := t.Underlying().(*types.Struct)
	return s, ok
}

func (l *lister) field(field *types.Var, tag string) string {
	text := field.Name() + " " + l.format(field.Type())
	if field.Embedded() {
		text = "embedded " + text
	}
	if name, ok := reflect.StructTag(tag).Lookup("json"); ok {
		text += fmt.Sprintf(" `json:%q`", name)
	}
	return text
}
