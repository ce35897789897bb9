package language

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/api/resource"
)

// quantityForm bounds the digits and the exponent, since parsing takes time by their value.
var quantityForm = regexp.MustCompile(`^[+-]?\.?\d[\d.]{0,40}([a-zA-Z]{0,2}|[eE][+-]?\d{1,2})$`)

// ParseQuantity reads a quantity such as 50Gi.
func ParseQuantity(text string) (resource.Quantity, error) {
	if quantityForm.MatchString(text) {
		if quantity, err := resource.ParseQuantity(text); err == nil {
			return quantity, nil
		}
	}
	return resource.Quantity{}, errors.New("not a quantity such as 500m or 50Gi")
}

// quantityOf takes numbers too, since a custom resource may hold either.
func quantityOf(value ref.Val) ref.Val {
	switch value := value.(type) {
	case types.Int, types.Uint, types.Double:
		return value.ConvertToType(types.DoubleType)
	case types.String:
		if quantity, err := ParseQuantity(string(value)); err == nil {
			// By way of its digits, so that 100m and 0.1 are the same number.
			number, _ := strconv.ParseFloat(quantity.AsDec().String(), 64)
			return types.Double(number)
		}
	}
	return types.NewErr("quantity() was given something other than a quantity such as 500m or 50Gi")
}

// quantityFunctions make a quantity a number, which also has the methods that the API server gives it.
func quantityFunctions() []cel.EnvOption {
	number := func(value ref.Val) float64 {
		double, _ := value.ConvertToType(types.DoubleType).(types.Double)
		return float64(double)
	}
	unary := func(name string, result *cel.Type, do func(float64) ref.Val) cel.EnvOption {
		return cel.Function(name, cel.MemberOverload(name, []*cel.Type{cel.DoubleType}, result, cel.UnaryBinding(func(a ref.Val) ref.Val { return do(number(a)) })))
	}
	binary := func(name string, result *cel.Type, do func(a, b float64) ref.Val) cel.EnvOption {
		overload := func(with *cel.Type) cel.FunctionOpt {
			return cel.MemberOverload(fmt.Sprint(name, "_", with), []*cel.Type{cel.DoubleType, with}, result,
				cel.BinaryBinding(func(a, b ref.Val) ref.Val { return do(number(a), number(b)) }))
		}
		return cel.Function(name, overload(cel.DoubleType), overload(cel.IntType))
	}
	isQuantity := func(value ref.Val) ref.Val { return types.Bool(!types.IsError(quantityOf(value))) }
	return []cel.EnvOption{
		cel.Function("quantity", cel.Overload("quantity_dyn", []*cel.Type{cel.DynType}, cel.DoubleType, cel.UnaryBinding(quantityOf))),
		cel.Function("isQuantity", cel.Overload("is_quantity_dyn", []*cel.Type{cel.DynType}, cel.BoolType, cel.UnaryBinding(isQuantity))),
		binary("isGreaterThan", cel.BoolType, func(a, b float64) ref.Val { return types.Bool(a > b) }),
		binary("isLessThan", cel.BoolType, func(a, b float64) ref.Val { return types.Bool(a < b) }),
		binary("compareTo", cel.IntType, func(a, b float64) ref.Val { return types.Double(a).Compare(types.Double(b)) }),
		binary("add", cel.DoubleType, func(a, b float64) ref.Val { return types.Double(a + b) }),
		binary("sub", cel.DoubleType, func(a, b float64) ref.Val { return types.Double(a - b) }),
		unary("asApproximateFloat", cel.DoubleType, func(a float64) ref.Val { return types.Double(a) }),
		unary("asInteger", cel.IntType, func(a float64) ref.Val {
			if a != math.Trunc(a) {
				return types.NewErr("the quantity is not a whole number")
			}
			return types.Double(a).ConvertToType(types.IntType)
		}),
	}
}

// quantityLiterals refuses a quantity that is misspelled, or that would be ordered as text.
type quantityLiterals struct{}

func (quantityLiterals) Name() string { return "kubesweep.quantities" }

func (quantityLiterals) Validate(_ *cel.Env, _ cel.ValidatorConfig, tree *ast.AST, issues *cel.Issues) {
	for _, e := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.CallKind)) {
		for _, arg := range e.AsCall().Args() {
			text, isText := arg.AsLiteral().(types.String)
			switch _, err := ParseQuantity(string(text)); {
			case isText && err != nil && e.AsCall().FunctionName() == "quantity":
				issues.ReportErrorAtID(arg.ID(), "%.64q is %v", text, err)
			case err == nil && IsOrdering(e.AsCall().FunctionName()):
				issues.ReportErrorAtID(arg.ID(), `%[1]q would be compared as text, in which "9" comes after "50": write quantity(…) on both sides, as in quantity(%[1]q)`, text)
			}
		}
	}
}
