package cleanup

import (
	"context"
	"errors"
	"fmt"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// PredicateFunc makes a predicate of a function that judges by metadata alone.
type PredicateFunc func(context.Context, *Pass, Item) Verdict

// Needs implements [Stage].
func (f PredicateFunc) Needs() (Needs, error) {
	if f == nil {
		return Needs{}, errNoFunction
	}
	return Needs{}, nil
}

// Judge implements [Predicate].
func (f PredicateFunc) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	return f(ctx, pass, item)
}

var errNoFunction = errors.New("a predicate's function is nil")

// Typed makes a predicate of a function that judges full objects of one resource: as a built-in
// type such as *batchv1.Job, a custom resource's own type, named as its kind, or *unstructured.Unstructured. Any
// other resource is Unknown.
//
// Pin the version that T describes, as in "widgets.v1.example.com", here and in the Selector.
func Typed[T Object](resource Resource, judge func(context.Context, *Pass, T) Verdict) Predicate {
	sample, err := newObject[T]()
	if judge == nil {
		err = errNoFunction
	} else if err == nil {
		err = validateType(resource, sample)
	}
	needs := Needs{Whole: []Resource{resource}, types: []typeOf{{resource, sample}}}
	return rule{needs: needs, err: err, judge: func(ctx context.Context, pass *Pass, item Item) Verdict {
		if parsed, _ := resource.parse(); !pass.is(resource, item.resource) || !parsed.Names(item.resource) {
			return Unknown("is a %s of %s, and the predicate judges %s", item.ref.Kind, item.ref.APIVersion, resource)
		}
		object, err := As[T](item)
		if err != nil {
			return Unknown("%v", err)
		}
		return judge(ctx, pass, object)
	}}
}

// typeOf is the Go type that a resource is judged as, by an empty object.
type typeOf struct {
	resource Resource
	sample   Object
}

// validateType goes as far as it can without a cluster. The pass checks the rest.
func validateType(resource Resource, sample Object) error {
	if _, err := resource.parse(); err != nil {
		return err
	}
	kind, _ := kubeapi.KindOf(sample, nil)
	if known, _ := resource.guess(); known != nil && known.Kind != kind.Kind && (known.Kind != "" || kind.Kind != "") && known.Check(sample) != nil {
		return fmt.Errorf("%s cannot be judged as %T", resource, sample)
	}
	return nil
}

// rule is a predicate that its constructor has already validated.
type rule struct {
	needs Needs
	err   error
	judge PredicateFunc
	// selects, if set, fails exactly where judge skips.
	selects *quickTest
	// fixed is true if no change to an object alters its verdict.
	fixed bool
}

func (r rule) Needs() (Needs, error) { return r.needs, r.err }

func (r rule) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	if r.err != nil {
		return Unknown("%v", r.err)
	}
	return r.judge(ctx, pass, item)
}

// metadataRule is a rule that looks at nothing but the object.
func metadataRule(err error, judge func(Object) Verdict) Predicate {
	return rule{err: err, judge: func(_ context.Context, _ *Pass, item Item) Verdict { return judge(item.object) }}
}
