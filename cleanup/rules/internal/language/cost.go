package language

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// CEL counts a call's cost once it has returned, and most calls as 1. So calls are charged for the
// size of what they build, and those that can multiply a size are measured before they run.
const (
	// maxCost is the API server's own limit for one evaluation, about a tenth of a second.
	maxCost = 1_000_000
	// A size is in bytes, of which each value counts as this many more. They cost 1.
	perValue = 10
	maxSize  = maxCost * perValue
)

// sizeOf counts a value with all that it holds. It gives up once that is too large.
func sizeOf(value ref.Val) int {
	size := 0
	var count func(ref.Val)
	count = func(value ref.Val) {
		size += perValue
		switch value := value.(type) {
		case types.String:
			size += len(value)
		case types.Bytes:
			size += len(value)
		case *types.Optional:
			if value.HasValue() {
				count(value.GetValue())
			}
		case traits.Iterable:
			keyed, isMap := value.(traits.Mapper)
			for entries := value.Iterator(); size <= maxSize && entries.HasNext() == types.True; {
				entry := entries.Next()
				if count(entry); isMap {
					count(keyed.Get(entry))
				}
			}
		}
	}
	count(value)
	return size
}

func textOf(value ref.Val) string {
	text, _ := value.(types.String)
	return string(text)
}

func lengthOf(value ref.Val) int {
	if list, isList := value.(traits.Lister); isList {
		length, _ := list.Size().(types.Int)
		return int(length)
	}
	return 0
}

var precision = regexp.MustCompile(`%\.(\d+)`)

func pairwise(args []ref.Val) int { return lengthOf(args[0]) * sizeOf(args[len(args)-1]) }

// foreseen has the size that a function builds or goes through, where that can be far above its arguments'.
var foreseen = map[string]func(args []ref.Val) int{
	"replace": func(args []ref.Val) int {
		times := strings.Count(textOf(args[0]), textOf(args[1]))
		if limit, limited := args[len(args)-1].(types.Int); limited && limit >= 0 {
			times = min(times, int(limit))
		}
		return len(textOf(args[0])) + times*len(textOf(args[2]))
	},
	"join": func(args []ref.Val) int { return sizeOf(args[0]) + lengthOf(args[0])*len(textOf(args[len(args)-1])) },
	"split": func(args []ref.Val) int {
		return len(textOf(args[0])) + perValue*strings.Count(textOf(args[0]), textOf(args[1]))
	},
	"format": func(args []ref.Val) int {
		size := sizeOf(args[0]) + sizeOf(args[1])
		for _, clause := range precision.FindAllStringSubmatch(textOf(args[0]), -1) {
			digits, _ := strconv.Atoi(clause[1]) // out of range, it is the largest number
			size += min(digits, maxSize)
		}
		return size
	},
	"lists.range": func(args []ref.Val) int {
		length, _ := args[0].(types.Int)
		return perValue * int(min(max(length, 0), maxSize))
	},
	"flatten":  func(args []ref.Val) int { return sizeOf(args[0]) },
	"distinct": pairwise, "sets.contains": pairwise, "sets.equivalent": pairwise, "sets.intersects": pairwise,
}

func tooLarge() ref.Val {
	return types.NewErr("it builds or compares more than %d MB", maxSize/1_000_000)
}

// bound puts a check of size around each step that can multiply one.
func (l *Language) bound(step interpreter.Interpretable) (interpreter.Interpretable, error) {
	switch step := step.(type) {
	case interpreter.InterpretableConstructor: // [a, a] doubles a without a copy
		if slices.ContainsFunc(step.InitVals(), isComputed) {
			return boundedLiteral{step}, nil
		}
	case interpreter.InterpretableCall:
		if foresee := foreseen[step.Function()]; foresee != nil {
			return l.boundedCall(step, foresee)
		}
		if step.Function() == operators.Add {
			return eagerAdd{step}, nil
		}
	}
	return step, nil
}

func isComputed(step interpreter.Interpretable) bool {
	_, constant := step.(interpreter.InterpretableConst)
	return !constant
}

type boundedLiteral struct {
	interpreter.InterpretableConstructor
}

func (b boundedLiteral) Eval(variables interpreter.Activation) ref.Val {
	if value := b.InterpretableConstructor.Eval(variables); sizeOf(value) <= maxSize {
		return value
	}
	return tooLarge()
}

// eagerAdd copies the lists that it joins. CEL would only link them, and then each look at one costs its whole length.
type eagerAdd struct{ interpreter.InterpretableCall }

func (a eagerAdd) Eval(variables interpreter.Activation) ref.Val {
	sum := a.InterpretableCall.Eval(variables)
	list, isList := sum.(traits.Lister)
	if !isList || growsInPlace(sum) {
		return sum
	}
	entries := make([]ref.Val, lengthOf(list))
	for i := range entries {
		entries[i] = list.Get(types.Int(i))
	}
	return types.NewRefValList(types.DefaultTypeAdapter, entries)
}

// growsInPlace is true of the list that a loop is building.
func growsInPlace(value ref.Val) bool {
	_, mutable := value.(traits.MutableLister)
	return mutable
}

func (l *Language) boundedCall(call interpreter.InterpretableCall, foresee func([]ref.Val) int) (interpreter.Interpretable, error) {
	bindings, err := l.env.Functions()[call.Function()].Bindings()
	if err != nil {
		return nil, err
	}
	// The binding of the function's own name chooses among its overloads.
	do := bindings[slices.IndexFunc(bindings, func(b *functions.Overload) bool { return b.Operator == call.Function() })]
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
		switch {
		case foresee(args) > maxSize:
			return tooLarge()
		case do.Function != nil:
			return do.Function(args...)
		case len(args) == 1:
			return do.Unary(args[0])
		}
		return do.Binary(args[0], args[1])
	}), nil
}

// bySize charges a call for what it builds or compares. It goes by the values, since a call on a
// field has no overload until it runs.
type bySize struct{}

func (bySize) CallCost(function, _ string, args []ref.Val, result ref.Val) *uint64 {
	var size int
	switch foresee := foreseen[function]; {
	case slices.Contains([]string{"orValue", "or", "value", "dyn", "first", "last"}, function): // they pass a value on
	case foresee != nil:
		size = foresee(args)
	case function == "cel.@mapInsert", function == operators.Add && growsInPlace(result):
		size = sizeOf(args[len(args)-1])
	case (function == operators.Equals || function == operators.NotEquals) && args[0].Type() == args[1].Type():
		size = min(sizeOf(args[0]), sizeOf(args[1]))
	case function == operators.In && lengthOf(args[1]) > 0:
		size = sizeOf(args[1])
	default:
		size = sizeOf(result)
	}
	if size <= perValue {
		return nil
	}
	return new(uint64(size / perValue))
}
