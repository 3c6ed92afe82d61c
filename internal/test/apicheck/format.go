package main

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// format spells a type so that identical types read the same. Unlike
// types.TypeString it resolves aliases and omits parameter names, at any depth.
func (l *lister) format(t types.Type) string {
	switch t := t.(type) {
	case *types.Alias:
		// Where a dependency exports an internal type by an alias, only the alias is stable.
		if target, ok := types.Unalias(t).(*types.Named); ok && isHidden(target) && !l.inModule(t.Obj()) {
			return l.qualified(t.Obj())
		}
		return l.format(t.Rhs())
	case *types.Basic:
		return types.Typ[t.Kind()].String() // byte is uint8
	case *types.Pointer:
		return "*" + l.format(t.Elem())
	case *types.Slice:
		return "[]" + l.format(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), l.format(t.Elem()))
	case *types.Map:
		return "map[" + l.format(t.Key()) + "]" + l.format(t.Elem())
	case *types.Chan:
		keyword := map[types.ChanDir]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}
		return keyword[t.Dir()] + l.format(t.Elem())
	case *types.Signature:
		return "func" + l.signature(t)
	case *types.TypeParam:
		return fmt.Sprintf("$%d", t.Index())
	case *types.Named:
		return l.formatNamed(t)
	case *types.Interface:
		return l.formatInterface(t)
	case *types.Struct:
		var fields []string
		for i := range t.NumFields() {
			fields = append(fields, l.field(t.Field(i), t.Tag(i)))
		}
		return "struct{" + strings.Join(fields, "; ") + "}"
	case *types.Union:
		var terms []string
		for term := range t.Terms() {
			text := l.format(term.Type())
			if term.Tilde() {
				text = "~" + text
			}
			terms = append(terms, text)
		}
		return strings.Join(terms, " | ")
	default:
		panic(fmt.Sprintf("apicheck: unknown kind of type %T", t))
	}
}

// formatNamed also adds t to l.hidden if it is one of this module's hidden types.
func (l *lister) formatNamed(t *types.Named) string {
	obj := t.Obj()
	if isHidden(t) && l.inModule(obj) && !slices.Contains(l.hidden, t.Origin()) {
		l.hidden = append(l.hidden, t.Origin())
	}
	var args []string
	for arg := range t.TypeArgs().Types() {
		args = append(args, l.format(arg))
	}
	return l.qualified(obj) + inBrackets(args)
}

// isHidden reports whether t is unexported or is in an internal package.
func isHidden(t *types.Named) bool {
	obj := t.Obj()
	return obj.Pkg() != nil && (!obj.Exported() || isInternal(obj.Pkg().Path()))
}

func (l *lister) inModule(obj types.Object) bool {
	return obj.Pkg() != nil && strings.HasPrefix(obj.Pkg().Path()+"/", l.module+"/")
}

func (l *lister) formatInterface(t *types.Interface) string {
	var elements []string
	for method := range t.Methods() {
		elements = append(elements, method.Name()+l.signature(method.Signature()))
	}
	if !t.IsMethodSet() {
		for embedded := range t.EmbeddedTypes() {
			elements = append(elements, l.format(embedded))
		}
	}
	if len(elements) == 0 {
		return "any"
	}
	return "interface{" + strings.Join(elements, "; ") + "}"
}

// signature returns what follows a function's name.
func (l *lister) signature(sig *types.Signature) string {
	params, results := l.tuple(sig.Params()), l.tuple(sig.Results())
	if last := len(params) - 1; sig.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := l.typeParams(sig.TypeParams()) + "(" + strings.Join(params, ", ") + ")"
	switch len(results) {
	case 0:
		return text
	case 1:
		return text + " " + results[0]
	}
	return text + " (" + strings.Join(results, ", ") + ")"
}

func (l *lister) tuple(tuple *types.Tuple) (texts []string) {
	for v := range tuple.Variables() {
		texts = append(texts, l.format(v.Type()))
	}
	return texts
}

func (l *lister) typeParams(list *types.TypeParamList) string {
	var params []string
	for param := range list.TypeParams() {
		params = append(params, l.format(param)+" "+l.format(param.Constraint()))
	}
	return inBrackets(params)
}

func inBrackets(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// qualified prefixes a name from another package with that package's path. The
// package's name would not do: several are called v1.
func (l *lister) qualified(obj types.Object) string {
	if obj.Pkg() == nil || obj.Pkg() == l.pkg {
		return obj.Name()
	}
	return l.shortPath(obj.Pkg()) + "." + obj.Name()
}

// shortPath returns the import path of pkg, relative to the module if pkg is below its root.
func (l *lister) shortPath(pkg *types.Package) string {
	return strings.TrimPrefix(pkg.Path(), l.module+"/")
}
