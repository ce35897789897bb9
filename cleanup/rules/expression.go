package rules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubesweep/kubesweep/cleanup"
)

const (
	objectVariable, otherVariable = "object", "other"

	// maxCost is the API server's own limit for one evaluation, about a tenth of a second.
	maxCost             = 1_000_000
	maxExpressionLength = 4096
	maxExpressionDepth  = 32
)

// yield is what an expression must result in.
type yield struct {
	name  string
	types []*cel.Type
}

var (
	yieldsBool = yield{"true or false", []*cel.Type{cel.BoolType}}
	yieldsText = yield{"a string or a list of strings", []*cel.Type{cel.StringType, cel.ListType(cel.StringType)}}
)

var environments = map[string]func() (*cel.Env, error){objectVariable: environment(objectVariable), otherVariable: environment(otherVariable)}

func environment(variable string) func() (*cel.Env, error) {
	period := cel.UnaryBinding(func(text ref.Val) ref.Val {
		period, err := parsePeriod(fmt.Sprint(text.Value()))
		if err != nil {
			return types.WrapErr(err)
		}
		return types.Duration{Duration: period}
	})
	return sync.OnceValues(func() (*cel.Env, error) {
		return cel.NewEnv(
			cel.Variable(variable, cel.MapType(cel.StringType, cel.DynType)), cel.Variable("now", cel.TimestampType),
			cel.Function("period", cel.Overload("period_string", []*cel.Type{cel.StringType}, cel.DurationType, period)),
			// The versions are pinned, so that a file means the same in every release.
			cel.OptionalTypes(cel.OptionalTypesVersion(2)), ext.Strings(ext.StringsVersion(2)), ext.Sets(ext.SetsVersion(0)),
			cel.CrossTypeNumericComparisons(true), cel.DefaultUTCTimeZone(true),
			cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
			cel.ParserExpressionSizeLimit(maxExpressionLength), cel.ParserRecursionLimit(maxExpressionDepth),
		)
	})
}

// expression is compiled CEL over one object. One that was not given is nil: it holds, and its text is empty.
type expression struct {
	text    string
	program cel.Program
	whole   bool
}

func (c compiler) expression(text *string, variable string, resources []cleanup.Resource, wanted yield) *expression {
	if *text == "" || len(c.found) == maxProblems {
		return nil
	}
	env, err := environments[variable]()
	if err != nil {
		c.at(text, "%v", err)
		return nil
	}
	tree, issues := env.Compile(*text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		c.at(text, "the expression, at %d:%d: %s", max(first.Location.Line(), 1), max(first.Location.Column()+1, 1), strings.TrimSuffix(first.Message, " (in container '')"))
		return nil
	}
	if !slices.ContainsFunc(wanted.types, tree.OutputType().IsAssignableType) {
		c.at(text, "the expression gives %s, not %s", tree.OutputType(), wanted.name)
	}
	e := &expression{text: strings.Join(strings.Fields(*text), " ")}
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	if mayBeCostly(tree.NativeRep().Expr()) {
		options = append(options, cel.CostLimit(maxCost))
	}
	if e.program, err = env.Program(tree, options...); err != nil {
		c.at(text, "the expression: %v", err)
	}
	for _, field := range fieldsOf(tree.NativeRep().Expr(), variable) {
		e.whole = e.whole || !field.inMetadata()
		c.read(text, resources, field)
	}
	return e
}

// mayBeCostly is false for an expression that only looks up and compares. Counting its cost would
// take longer than evaluating it.
func mayBeCostly(e ast.Expr) (costly bool) {
	cheap := []string{
		operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.Equals, operators.NotEquals, operators.Less, operators.Greater,
		operators.Index, operators.OptIndex, operators.OptSelect, "orValue", "startsWith", "endsWith",
	}
	ast.PreOrderVisit(e, ast.NewExprVisitor(func(e ast.Expr) {
		costly = costly || e.Kind() == ast.ComprehensionKind || (e.Kind() == ast.CallKind && !slices.Contains(cheap, e.AsCall().FunctionName()))
	}))
	return costly
}

func (e *expression) String() string {
	const shown = 100
	if text := []rune(e.text); len(text) > shown {
		return "`" + string(text[:shown]) + "…`"
	}
	return "`" + e.text + "`"
}

func (e *expression) needsWhole() bool { return e != nil && e.whole }

func (e *expression) needs() (needs cleanup.Needs) {
	if e.needsWhole() {
		needs.Whole = []cleanup.Resource{cleanup.AnyResource}
	}
	return needs
}

func (e *expression) holds(pass *cleanup.Pass, item cleanup.Item) (bool, error) {
	if e == nil {
		return true, nil
	}
	result, err := e.evaluate(pass, item)
	holds, isBool := result.(types.Bool)
	if err == nil && !isBool {
		err = fmt.Errorf("%s gives %s, not %s", e, result.Type().TypeName(), yieldsBool.name)
	}
	return bool(holds), err
}

func (e *expression) texts(pass *cleanup.Pass, item cleanup.Item) (texts []string, _ error) {
	if e == nil {
		return []string{""}, nil
	}
	result, err := e.evaluate(pass, item)
	if err != nil {
		return nil, err
	}
	list, isList := result.(traits.Lister)
	if !isList {
		list = types.NewRefValList(types.DefaultTypeAdapter, []ref.Val{result})
	}
	for entries := list.Iterator(); entries.HasNext() == types.True; {
		text, isText := entries.Next().(types.String)
		if !isText {
			return nil, fmt.Errorf("%s does not give %s", e, yieldsText.name)
		}
		texts = append(texts, string(text))
	}
	return texts, nil
}

func (e *expression) evaluate(pass *cleanup.Pass, item cleanup.Item) (result ref.Val, err error) {
	in, _ := inputs.Get().(*input)
	defer inputs.Put(in)
	if err = in.load(item); err == nil {
		in.now = pass.Now()
		result, _, err = e.program.Eval(in)
	}
	if err == nil {
		return result, nil
	}
	if e.whole && item.Resource() == cleanup.Secrets {
		err = errors.New("the cause is not shown for a Secret")
	}
	return nil, fmt.Errorf("cannot evaluate %s: %.200s", e, err.Error())
}

// inputs hands a worker the input that it used last. The rules judge an object one after the
// other, so most find it converted already.
var inputs = sync.Pool{New: func() any { return new(input) }}

// input holds an expression's variables.
type input struct {
	object  cleanup.Object
	content map[string]any
	now     time.Time
}

func (in *input) load(item cleanup.Item) (err error) {
	if in.object == item.Object() {
		return nil
	}
	*in = input{}
	var content map[string]any
	if partial, isPartial := item.Object().(*metav1.PartialObjectMetadata); isPartial {
		content = map[string]any{"apiVersion": item.Ref().APIVersion, "kind": item.Ref().Kind}
		content["metadata"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&partial.ObjectMeta)
	} else {
		var whole *unstructured.Unstructured
		if whole, err = cleanup.As[*unstructured.Unstructured](item); err == nil {
			content = whole.Object
		}
	}
	if err == nil {
		in.object, in.content = item.Object(), content
	}
	return err
}

func (in *input) ResolveName(name string) (any, bool) {
	if name == "now" {
		return in.now, true
	}
	return in.content, name == objectVariable || name == otherVariable
}

func (*input) Parent() cel.Activation { return nil }

// condition is the predicate of a when.
type condition struct {
	*expression
	yes, no cleanup.Verdict
}

func newCondition(e *expression) cleanup.Predicate {
	if e == nil { // its mistake was reported
		return cleanup.Not(cleanup.Everything())
	}
	return &condition{e, cleanup.Match("%s is true", e), cleanup.Keep("%s is false", e)}
}

func (c *condition) Needs() (cleanup.Needs, error) { return c.needs(), nil }

func (c *condition) Judge(_ context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	switch holds, err := c.holds(pass, item); {
	case err != nil:
		return cleanup.Unknown("%v", err)
	case holds:
		return c.yes
	}
	return c.no
}
