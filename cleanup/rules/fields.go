package rules

import (
	"maps"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/kubesweep/kubesweep/cleanup/rules/internal/language"
)

// element is the step to any entry of a list.
const element = ""

// field is a place in an object that a rule reads.
type field struct {
	steps []string
	// compared is the literal that it is tested against with ==, != or in, if any.
	compared ref.Val
	// against is the type of what it is compared with in any way, and ordered is true for <, <=, > and >=.
	against *types.Type
	ordered bool
	// optional is true if its absence is no error, as under has.
	optional bool
	// dotted is true if the steps were split at dots, of which a map's key may hold more.
	dotted bool
	// sought is true if the last step is what "in" looks for, which in a list is a value.
	sought bool
}

func (f field) inMetadata() bool {
	return len(f.steps) > 0 && slices.Contains([]string{"apiVersion", "kind", "metadata"}, f.steps[0])
}

// fieldsOf lists what an expression reads of a variable. Where it loses track of a value, it lists
// the field that the value came from, so nothing is read outside the listed fields.
func fieldsOf(tree *ast.AST, variable string) []field {
	w := fieldWalker{tree: tree}
	w.visit(tree.Expr(), bindings{variable: {}})
	return w.fields
}

// bindings says which variables stand for a field.
type bindings map[string]*field

type fieldWalker struct {
	tree   *ast.AST
	fields []field
}

func (w *fieldWalker) visit(e ast.Expr, bound bindings) *field {
	f := w.follow(e, bound)
	if f != nil {
		w.fields = append(w.fields, *f)
	}
	return f
}

func (w *fieldWalker) compare(e ast.Expr, bound bindings, ordered bool, with ...ast.Expr) {
	if f := w.visit(e, bound); f != nil {
		for _, value := range with {
			compared := field{steps: f.steps, against: w.tree.GetType(value.ID()), ordered: ordered}
			if !ordered {
				compared.compared = value.AsLiteral()
			}
			w.fields = append(w.fields, compared)
		}
	}
}

func (f *field) then(step string) *field {
	if f == nil {
		return nil
	}
	return &field{steps: append(slices.Clone(f.steps), step), optional: f.optional}
}

// follow returns the field that an expression stands for, or nil, and visits all its other parts.
func (w *fieldWalker) follow(e ast.Expr, bound bindings) *field {
	switch e.Kind() {
	case ast.IdentKind:
		if name := e.AsIdent(); name[0] == '.' { // a leading dot reaches past the loop variables
			return &field{}
		}
		return bound[e.AsIdent()]
	case ast.SelectKind:
		f := w.follow(e.AsSelect().Operand(), bound).then(e.AsSelect().FieldName())
		if f == nil || !e.AsSelect().IsTestOnly() {
			return f
		}
		f.optional = true
		w.fields = append(w.fields, *f)
	case ast.CallKind:
		return w.followCall(e.AsCall(), bound)
	case ast.ComprehensionKind:
		loop, inner := e.AsComprehension(), maps.Clone(bound)
		inner[loop.IterVar()], inner[loop.AccuVar()] = w.visit(loop.IterRange(), bound).then(element), w.visit(loop.AccuInit(), bound)
		if loop.HasIterVar2() { // the first variable is then a key or an index
			inner[loop.IterVar()], inner[loop.IterVar2()] = nil, inner[loop.IterVar()]
		}
		w.visit(loop.LoopCondition(), inner)
		w.visit(loop.LoopStep(), inner)
		w.visit(loop.Result(), inner)
	case ast.ListKind:
		for _, entry := range e.AsList().Elements() {
			w.visit(entry, bound)
		}
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			w.visit(entry.AsMapEntry().Key(), bound)
			w.visit(entry.AsMapEntry().Value(), bound)
		}
	case ast.StructKind:
		for _, entry := range e.AsStruct().Fields() {
			w.visit(entry.AsStructField().Value(), bound)
		}
	}
	return nil
}

func (w *fieldWalker) followCall(call ast.CallExpr, bound bindings) *field {
	args := call.Args()
	step := func(from, key ast.Expr) *field {
		w.visit(key, bound)
		name, _ := key.AsLiteral().(types.String) // any other key is an element
		return w.follow(from, bound).then(string(name))
	}
	switch call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		f := step(args[0], args[1])
		if f != nil && call.FunctionName() != operators.Index {
			f.optional = true
		}
		return f
	case operators.In:
		if args[1].Kind() == ast.ListKind {
			w.compare(args[0], bound, false, args[1].AsList().Elements()...)
			return w.visit(args[1], bound)
		}
		if f := step(args[1], args[0]); f != nil {
			f.sought, f.optional = true, true
			w.fields = append(w.fields, *f)
		}
		return nil
	}
	if name := call.FunctionName(); language.IsOrdering(name) || name == operators.Equals || name == operators.NotEquals {
		w.compare(args[0], bound, language.IsOrdering(name), args[1])
		w.compare(args[1], bound, language.IsOrdering(name), args[0])
		return nil
	}
	for _, arg := range args {
		w.visit(arg, bound)
	}
	if !call.IsMemberFunction() {
		return nil
	}
	if target := w.visit(call.Target(), bound); slices.Contains([]string{"orValue", "or", "value"}, call.FunctionName()) {
		return target
	}
	return nil
}
