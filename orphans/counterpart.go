package orphans

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Key says where an object holds the value that joins it to another. The zero Key is its name.
type Key struct {
	// Label is a label's key.
	Label string
	// Field is the path of a string, such as "spec.nodeName".
	Field string
}

func (k Key) validate() error {
	switch {
	case k.Label != "" && k.Field != "":
		return errors.New("a key is both a label and a field")
	case k.Label != "" && len(validation.IsQualifiedName(k.Label)) > 0:
		return fmt.Errorf("%q is not a label's key", k.Label)
	case k.Field != "":
		return evidence.ValidatePath(k.Field)
	}
	return nil
}

// of returns "" if the object has no such value.
func (k Key) of(item cleanup.Item) (string, error) {
	switch {
	case k.Label != "":
		return item.Object().GetLabels()[k.Label], nil
	case k.Field == "":
		return item.Ref().Name, nil
	}
	object, err := cleanup.As[*unstructured.Unstructured](item)
	if err != nil {
		return "", err
	}
	return evidence.Field(object, k.Field), nil
}

// CounterpartGone matches an object that stands for another, once that other is gone. One list
// finds the suspects, and each absence is confirmed by a live read, so put it last in a
// [cleanup.All]. With a CounterpartKey that is a field, that read lists all counterparts again.
//
// An object that lacks its key is Unknown.
type CounterpartGone struct {
	// Resource is the counterpart's, and is required.
	Resource cleanup.Resource
	// Key is the object's side of the join, and CounterpartKey the other.
	Key, CounterpartKey Key

	// Namespace is where a namespaced counterpart lives: the object's own if empty. ClusterWide
	// looks in every namespace, and is also needed for a cluster-scoped custom resource.
	Namespace   string
	ClusterWide bool

	// Grace, if set, keeps an object until that long after its creation, or after the last
	// transition of its condition GraceCondition.
	Grace          time.Duration
	GraceCondition string
	// AllowEmpty believes a list without any counterpart. Otherwise that is Unknown, since it is
	// more often the wrong cluster, namespace or key.
	AllowEmpty bool
}

func (c CounterpartGone) read() cleanup.Read {
	return cleanup.Read{Resource: c.Resource, Namespace: c.Namespace, ClusterWide: c.ClusterWide, Whole: c.CounterpartKey.Field != ""}
}

// Needs implements [cleanup.Stage].
func (c CounterpartGone) Needs() (cleanup.Needs, error) {
	if c.Resource == "" || c.Resource == cleanup.AnyResource {
		return cleanup.Needs{}, errors.New("the counterpart must be of one named resource")
	}
	if c.Grace < 0 {
		return cleanup.Needs{}, fmt.Errorf("the grace period %s is negative", c.Grace)
	}
	needs := cleanup.Needs{Lists: []cleanup.Read{c.read()}}
	if c.CounterpartKey == (Key{}) && !c.ClusterWide {
		needs.Gets = needs.Lists
	}
	if c.Key.Field != "" || c.GraceCondition != "" {
		needs.Whole = []cleanup.Resource{cleanup.AnyResource}
	}
	return needs, cmp.Or(c.Key.validate(), c.CounterpartKey.validate())
}

// Judge implements [cleanup.Predicate].
func (c CounterpartGone) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	return c.judge(ctx, pass, item, cleanup.Everything())
}

// counterpart is what an object stands for. Its namespace is empty if any will do.
type counterpart struct{ namespace, value string }

// judge asks a further predicate before the live read, which must come last.
func (c CounterpartGone) judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item, further cleanup.Predicate) cleanup.Verdict {
	served, err := pass.Resolve(c.Resource)
	if err != nil {
		return cleanup.Unknown("cannot look for its counterpart: %v", err)
	}
	wanted, err := c.wantedBy(item, served)
	if err != nil {
		return cleanup.Unknown("%v", err)
	}
	who := served.Kind.Kind + " " + wanted.value
	if key := cmp.Or(c.CounterpartKey.Label, c.CounterpartKey.Field); key != "" {
		who = fmt.Sprintf("the %s with %s=%s", served.Kind.Kind, key, wanted.value)
	}

	index, err := cleanup.Evidence(ctx, pass, counterpartsKey(c), func(ctx context.Context) (counterpartIndex, error) { return c.index(ctx, pass, c.read()) })
	switch {
	case err != nil:
		return cleanup.Unknown("cannot tell whether %s exists: %v", who, err)
	case index[wanted.namespace].Has(wanted.value):
		return cleanup.Keep("%s exists", who)
	case len(index[wanted.namespace]) == 0 && !c.AllowEmpty:
		return cleanup.Unknown("%s was not found, but nor was any other: an empty list proves nothing", who)
	}

	reason := who + " is gone"
	if verdict := cleanup.All(further, cleanup.PredicateFunc(c.graceOver)).Judge(ctx, pass, item); verdict.IsKeep() {
		return cleanup.KeepUntil(verdict.Until(), "%s, but %s", reason, verdict.Reason())
	} else if verdict.IsUnknown() {
		return cleanup.Unknown("%s, but %s", reason, verdict.Reason())
	}
	switch exists, err := c.existsNow(ctx, pass, wanted); {
	case err != nil:
		return cleanup.Unknown("cannot confirm that %s: %v", reason, err)
	case exists:
		return cleanup.Keep("%s exists", who)
	}
	return cleanup.Match("%s", reason)
}

func (c CounterpartGone) wantedBy(item cleanup.Item, served cleanup.APIResource) (wanted counterpart, err error) {
	if wanted.value, err = c.Key.of(item); err == nil && wanted.value == "" {
		err = fmt.Errorf("has no %s to name its counterpart", cmp.Or(c.Key.Label, c.Key.Field))
	}
	if err == nil && served.Namespaced && !c.ClusterWide {
		if wanted.namespace = cmp.Or(c.Namespace, item.Ref().Namespace); wanted.namespace == "" {
			err = errors.New("is cluster-scoped, and the namespace of its counterpart is not given")
		}
	}
	return wanted, err
}

func (c CounterpartGone) graceOver(_ context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if c.Grace == 0 {
		return cleanup.Match("there is no grace period")
	}
	if c.GraceCondition == "" {
		return cleanup.Elapsed(pass, "it was created", item.Object().GetCreationTimestamp().Time, c.Grace)
	}
	object, err := cleanup.As[*unstructured.Unstructured](item)
	if err != nil {
		return cleanup.Unknown("%v", err)
	}
	condition, found := kubeapi.ConditionOf(object, c.GraceCondition)
	if !found {
		return cleanup.Unknown("it has no condition %s to count from", c.GraceCondition)
	}
	return cleanup.Elapsed(pass, "its condition "+c.GraceCondition+" changed", condition.Since, c.Grace)
}

type (
	counterpartsKey CounterpartGone
	// counterpartIndex holds the join's values by [counterpart] namespace.
	counterpartIndex map[string]sets.Set[string]
)

func (c CounterpartGone) index(ctx context.Context, pass *cleanup.Pass, read cleanup.Read) (counterpartIndex, error) {
	index := counterpartIndex{}
	for item, err := range pass.List(ctx, read) {
		if err != nil {
			return nil, err
		}
		value, err := c.CounterpartKey.of(item)
		if err != nil {
			return nil, err
		}
		namespace := item.Ref().Namespace
		if c.ClusterWide {
			namespace = ""
		}
		if index[namespace] == nil {
			index[namespace] = sets.New[string]()
		}
		if value != "" {
			index[namespace].Insert(value)
		}
	}
	return index, nil
}

// existsNow is shared with no other object, since a counterpart can come back at any moment.
func (c CounterpartGone) existsNow(ctx context.Context, pass *cleanup.Pass, wanted counterpart) (bool, error) {
	read := c.read()
	read.Namespace = wanted.namespace
	switch key := c.CounterpartKey; {
	case key.Label != "":
		if len(validation.IsValidLabelValue(wanted.value)) > 0 {
			return false, errors.New("no label can hold that value")
		}
		read.Labels = key.Label + "=" + wanted.value
	case key.Field == "" && c.ClusterWide:
		read.Names = cleanup.Only(wanted.value)
	case key.Field == "":
		_, found, err := pass.Get(ctx, read, wanted.namespace, wanted.value)
		return found, err
	}
	index, err := c.index(ctx, pass, read)
	return index[wanted.namespace].Has(wanted.value), err
}
