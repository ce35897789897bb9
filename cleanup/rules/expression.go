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
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
	"github.com/kubesweep/kubesweep/cleanup/rules/internal/language"
)

const objectVariable, otherVariable = "object", "other"

// yield is what an expression must result in.
type yield struct {
	name  string
	types []*cel.Type
}

var (
	yieldsBool = yield{"true or false", []*cel.Type{cel.BoolType}}
	yieldsText = yield{"a string or a list of strings", []*cel.Type{cel.StringType, cel.ListType(cel.StringType)}}
)

// subject is the objects that a variable stands for.
type subject struct {
	variable     string
	resources    []cleanup.Resource
	anyNamespace bool
}

func (r *rule) judged() subject { return subject{variable: objectVariable, resources: r.Resources} }

var languages = map[string]func() (*language.Language, error){
	objectVariable: sync.OnceValues(func() (*language.Language, error) { return language.New(objectVariable, parsePeriod) }),
	otherVariable:  sync.OnceValues(func() (*language.Language, error) { return language.New(otherVariable, parsePeriod) }),
}

// expression is compiled CEL over one object. One that was not given is nil: it holds, and its text is empty.
type expression struct {
	text    string
	program cel.Program
	whole   bool
	// keys are the names of the fields that it reads.
	keys []string
}

func (c compiler) expression(text *string, of subject, wanted yield) *expression {
	if *text == "" || len(c.found) == maxProblems {
		return nil
	}
	dialect, err := languages[of.variable]()
	if err != nil {
		c.at(text, "%v", err)
		return nil
	}
	tree, program, err := dialect.Compile(*text)
	if err != nil {
		c.at(text, "%v", err)
		return nil
	}
	if !slices.ContainsFunc(wanted.types, tree.OutputType().IsAssignableType) {
		c.at(text, "the expression gives %s, not %s", tree.OutputType(), wanted.name)
	}
	e := &expression{text: strings.Join(strings.Fields(*text), " "), program: program}
	for _, field := range fieldsOf(tree.NativeRep(), of.variable) {
		e.whole, e.keys = e.whole || !field.inMetadata(), append(e.keys, field.steps...)
		c.read(text, of, field)
	}
	return e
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
	// A Secret's annotations can hold its data, and a release has those of its record.
	if resource := item.Resource(); (resource == cleanup.Secrets || resource == recipes.HelmReleases) && !e.quotesOnlyItself(err) {
		err = errors.New("the cause is not shown for a Secret")
	}
	return nil, fmt.Errorf("cannot evaluate %s: %.200s", e, err.Error())
}

// quotesOnlyItself is true of the error for a missing field that the expression spells out.
func (e *expression) quotesOnlyItself(err error) bool {
	key, missing := strings.CutPrefix(err.Error(), "no such key: ")
	return missing && slices.Contains(e.keys, key)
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
