// Command apilist prints the exported API of the module in the working directory, one fact a line.
// A release has broken nothing if it still prints every line of the one before.
package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
)

const module = "github.com/kubesweep/kubesweep/"

func main() {
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Name}} {{.DepOnly}} {{.Export}}", "./...") //nolint:noctx // nothing cancels it
	list.Stderr = os.Stderr
	output, err := list.Output()
	if err != nil {
		log.Fatal(err)
	}
	exports := map[string]string{}
	var public []string
	for line := range strings.Lines(string(output)) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 4)
		if exports[fields[0]] = fields[3]; fields[1] != "main" && fields[2] == "false" && !strings.Contains(fields[0], "/internal/") {
			public = append(public, fields[0])
		}
	}

	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var lines []string
	for _, importPath := range public {
		imported, err := packages.Import(importPath)
		if err != nil {
			log.Fatal(err)
		}
		for _, name := range imported.Scope().Names() {
			if token.IsExported(name) {
				for _, fact := range describe(imported.Scope().Lookup(name)) {
					lines = append(lines, strings.TrimPrefix(importPath, module)+"."+name+" "+fact)
				}
			}
		}
	}
	slices.Sort(lines)
	fmt.Println(strings.Join(lines, "\n"))
}

func describe(object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{"const " + text(object.Type()) + " = " + object.Val().ExactString()}
	case *types.Var:
		return []string{"var " + text(object.Type())}
	case *types.TypeName:
		return describeType(object.Type())
	}
	return []string{text(object.Type())}
}

func describeType(named types.Type) (facts []string) {
	methods := func(receiver types.Type, prefix string) (found []string) {
		for method := range types.NewMethodSet(receiver).Methods() {
			if method.Obj().Exported() {
				found = append(found, prefix+method.Obj().Name()+strings.TrimPrefix(text(method.Type()), "func"))
			}
		}
		return found
	}
	switch underlying := named.Underlying().(type) {
	case *types.Struct:
		if facts = []string{"struct"}; types.Comparable(named) {
			facts = append(facts, "comparable")
		}
		for field := range underlying.Fields() {
			if field.Exported() {
				facts = append(facts, "field "+field.Name()+" "+text(field.Type()))
			}
		}
	case *types.Interface:
		// One that others can implement must not gain a method either.
		if all := methods(named, ""); len(all) == underlying.NumMethods() {
			return []string{"interface{" + strings.Join(all, "; ") + "}"}
		}
	default:
		facts = []string{"type " + text(underlying)}
	}
	return slices.Concat(facts, methods(named, "method "), methods(types.NewPointer(named), "pointer method "))
}

// text leaves out the names of parameters, which may change.
func text(t types.Type) string {
	signature, isFunc := t.(*types.Signature)
	if !isFunc {
		return types.TypeString(t, func(p *types.Package) string { return strings.TrimPrefix(p.Path(), module) })
	}
	var constraints []string
	for parameter := range signature.TypeParams().TypeParams() {
		constraints = append(constraints, "["+text(parameter.Constraint())+"]")
	}
	tuple := func(variables *types.Tuple) string {
		var texts []string
		for variable := range variables.Variables() {
			texts = append(texts, text(variable.Type()))
		}
		return "(" + strings.Join(texts, ", ") + ")"
	}
	variadic := map[bool]string{true: "..."}[signature.Variadic()]
	return "func" + strings.Join(constraints, "") + tuple(signature.Params()) + variadic + " " + tuple(signature.Results())
}
