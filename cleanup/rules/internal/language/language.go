// Package language is the CEL of a rules file: its functions, the slips that it refuses, and its limits.
package language

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
)

const maxLength, maxDepth = 4096, 32

// Language compiles expressions over one variable and now.
type Language struct{ env *cel.Env }

// New takes the variable's name, and what the function period does.
func New(variable string, parsePeriod func(string) (time.Duration, error)) (*Language, error) {
	period := cel.UnaryBinding(func(text ref.Val) ref.Val {
		period, err := parsePeriod(fmt.Sprint(text.Value()))
		if err != nil {
			return types.WrapErr(err)
		}
		return types.Duration{Duration: period}
	})
	env, err := cel.NewEnv(append(quantityFunctions(),
		cel.Variable(variable, cel.MapType(cel.StringType, cel.DynType)), cel.Variable("now", cel.TimestampType),
		cel.Function("period", cel.Overload("period_string", []*cel.Type{cel.StringType}, cel.DurationType, period)),
		// The versions are pinned, so that a file means the same in every release.
		cel.OptionalTypes(cel.OptionalTypesVersion(2)), ext.Strings(ext.StringsVersion(2)), ext.Sets(ext.SetsVersion(0)),
		ext.Lists(ext.ListsVersion(2)), ext.TwoVarComprehensions(ext.TwoVarComprehensionsVersion(0)),
		cel.CrossTypeNumericComparisons(true), cel.DefaultUTCTimeZone(true),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals(), quantityLiterals{}),
		cel.ParserExpressionSizeLimit(maxLength), cel.ParserRecursionLimit(maxDepth),
	)...)
	return &Language{env}, err
}

// Compile returns an error that is worded for the expression's author.
func (l *Language) Compile(text string) (*cel.Ast, cel.Program, error) {
	tree, issues := l.env.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		message := strings.TrimSuffix(first.Message, " (in container '')")
		return nil, nil, fmt.Errorf("the expression, at %d:%d: %s%s", max(first.Location.Line(), 1), max(first.Location.Column()+1, 1), message, hint(message))
	}
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	if mayBeCostly(tree.NativeRep().Expr()) {
		options = append(options, cel.CustomDecorator(l.bound), cel.CostTracking(bySize{}), cel.CostLimit(maxCost))
	}
	program, err := l.env.Program(tree, options...)
	if err != nil {
		return nil, nil, fmt.Errorf("the expression: %w", err)
	}
	return tree, program, nil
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

// IsOrdering reports whether a function is one of <, <=, > and >=.
func IsOrdering(function string) bool {
	return slices.Contains([]string{operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals}, function)
}

var missingName = regexp.MustCompile(`^(?:undeclared reference to|found no matching overload for) '(\w+)'`)

// hint is for what an admission policy has, and a rule lacks.
func hint(message string) string {
	name := missingName.FindStringSubmatch(message)
	if name == nil {
		return ""
	}
	switch name[1] {
	case "find", "findAll":
		return "; use matches(…) to test for a pattern, or split(…) to take a string apart"
	case "sum":
		return "; lists have no sum: test their entries with exists(…) or all(…)"
	case "min", "max":
		return "; use LIST.sort().first() or LIST.sort().last()"
	case "indexOf", "lastIndexOf":
		return "; it is for strings: use VALUE in LIST"
	case "namespaceObject":
		return "; use the rule's key namespaceSelector"
	case "time":
		return "; the time is the variable now"
	case "self", "target", "oldObject", "request", "params", "variables", "object", "other":
		return "; there are only now and object, or other in the when and otherKey of unless and onlyIf"
	}
	return ""
}
