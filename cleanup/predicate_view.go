package cleanup

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// View lets predicates judge what namespaced objects stand for, as a Secret does for a Helm release.
// The scope, the keep marks, the writes and the report still go by the stored object.
type View struct {
	// Kind and Plural name a resource that no cluster serves. Predicates may list it and compare items with it.
	Kind   schema.GroupVersionKind
	Plural string
	// Selector finds the stored objects.
	Selector Selector
	// Show returns what one of them stands for, with its UID, and may list what the Selector does. With an
	// error it returns as much as is known, or nil. The verdict is then Unknown, unless that suffices for a Keep.
	Show func(context.Context, *Pass, Item) (Object, error)
}

// Where judges a stored object by what the view shows of it.
func (v View) Where(predicate Predicate) Predicate { return viewed{v, predicate} }

func (v View) resource() *kubeapi.Resource {
	return &kubeapi.Resource{Group: v.Kind.Group, Version: v.Kind.Version, Kind: v.Kind.Kind, Plural: v.Plural, Namespaced: true}
}

func (v View) list(ctx context.Context, pass *Pass, read Read) iter.Seq2[Item, error] {
	if read.Labels+read.Fields+read.Namespace != "" || read.ClusterWide || read.Names.narrowed {
		return onlyError(pass.reportFailure(ctx, fmt.Errorf("%s can only be listed whole", read.Resource)))
	}
	return func(yield func(Item, error) bool) {
		for stored, err := range v.Selector.Select(ctx, pass) {
			var shown Object
			if err == nil {
				shown, err = v.Show(ctx, pass, stored)
			}
			if shown == nil {
				yield(Item{}, err)
				return
			}
			if !yield(newItem(v.resource(), shown), nil) {
				return
			}
		}
	}
}

func (n Needs) viewOf(resource Resource) (View, bool) {
	for _, view := range n.views {
		if nameOf(view.resource()) == resource {
			return view, true
		}
	}
	return View{}, false
}

type viewed struct {
	view      View
	predicate Predicate
}

func (v viewed) Needs() (Needs, error) {
	if v.view.Show == nil || v.view.Plural == "" || v.view.Kind.Kind == "" {
		return Needs{}, errors.New("a View needs a Kind, a Plural and Show")
	}
	needs, err := NeedsOf[Stage](v.view.Selector, v.predicate)
	needs.Lists = slices.DeleteFunc(slices.Concat(needs.Lists, needs.Selects), func(read Read) bool { return read.Resource == nameOf(v.view.resource()) })
	needs.Selects, needs.views = nil, append(needs.views, v.view)
	return needs, err
}

func (v viewed) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	shown, err := v.view.Show(ctx, pass, item)
	if shown != nil {
		if verdict := judge(ctx, pass, v.predicate, newItem(v.view.resource(), shown)); err == nil || verdict.IsKeep() {
			return verdict
		}
	}
	return Unknown("%v", err)
}
