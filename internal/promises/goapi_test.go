package promises

import (
	"fmt"
	"go/types"
	"reflect"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
)

// goAPI gives a line to each thing that a program can depend on. A compatible
// change adds lines and alters none.
func goAPI(t *testing.T) (lines []string) {
	compiled := newImporter()
	for path := range Must(listPackages()) {
		name, ours := strings.CutPrefix(path, Module+"/")
		if !ours || strings.HasPrefix(name, "internal/") || strings.HasPrefix(name, "examples/") {
			continue
		}
		pkg, err := compiled.Import(path)
		Check(t, err)
		for _, member := range pkg.Scope().Names() {
			// A mock's other types follow from its interface.
			if object := pkg.Scope().Lookup(member); object.Exported() && (!strings.HasSuffix(name, "mock") || strings.HasPrefix(member, "New")) {
				lines = append(lines, describe("go "+name+"."+member, object)...)
			}
		}
	}
	return lines
}

// spell leaves out the names of parameters, which callers cannot depend on.
func spell(of types.Type) string {
	if signature, ok := of.(*types.Signature); ok {
		list := func(tuple *types.Tuple) string {
			var parts []string
			for v := range tuple.Variables() {
				parts = append(parts, spell(v.Type()))
			}
			return "(" + strings.Join(parts, ", ") + ")"
		}
		return "func" + list(signature.Params()) + map[bool]string{true: "..."}[signature.Variadic()] + " " + list(signature.Results())
	}
	return types.TypeString(of, (*types.Package).Name)
}

func describe(name string, object types.Object) (lines []string) {
	if constant, ok := object.(*types.Const); ok {
		return []string{fmt.Sprint(name, " ", spell(object.Type()), " = ", constant.Val().ExactString())}
	} else if _, isType := object.(*types.TypeName); !isType {
		return []string{name + " " + spell(object.Type())}
	}
	switch shape := object.Type().Underlying().(type) {
	case *types.Interface: // in one line, since another method breaks those who implement it
		var methods []string
		for method := range shape.Methods() {
			methods = append(methods, method.Name()+" "+spell(method.Type()))
		}
		return []string{name + " interface{" + strings.Join(methods, "; ") + "}"}
	case *types.Struct:
		lines = []string{name + " struct"}
		for i := range shape.NumFields() {
			if field := shape.Field(i); field.Exported() {
				key, _, _ := strings.Cut(reflect.StructTag(shape.Tag(i)).Get("json"), ",")
				lines = append(lines, strings.TrimSpace(name+"."+field.Name()+" "+spell(field.Type())+" "+key))
			}
		}
	default:
		lines = []string{name + " " + spell(shape)}
	}
	onValue := types.NewMethodSet(object.Type())
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if m := method.Obj(); m.Exported() {
			receiver := map[bool]string{true: " (on a pointer)"}[onValue.Lookup(m.Pkg(), m.Name()) == nil]
			lines = append(lines, name+"."+m.Name()+" "+spell(m.Type())+receiver)
		}
	}
	return lines
}
