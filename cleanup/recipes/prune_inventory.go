package recipes

import (
	"context"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubesweep/kubesweep/cleanup"
)

// Inventory is a record of what was applied, for a [Prune]. An empty one has no members.
type Inventory struct {
	// Objects may mix kinds. Each needs its kind, namespace and name. One that has a UID is not
	// confused with a successor of the same name.
	Objects []cleanup.Object
}

func (i *Inventory) identify(custom *runtime.Scheme) (identities, error) {
	if i == nil {
		return identities{}, nil
	}
	return identify("inventory object", i.Objects, custom)
}

// judgeListed matches what surely is one of the objects.
func (all identities) judgeListed(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	live := item.Ref()
	if slices.ContainsFunc(all[live.Name], func(listed identity) bool {
		return listed.kind.GroupKind() == groupKindOf(live) && (live.Namespace == "" || listed.namespace == live.Namespace) && (listed.uid == "" || listed.uid == live.UID)
	}) {
		return cleanup.Match("is in the inventory")
	}
	return cleanup.Keep("is not in the inventory")
}

func (all identities) resources() (resources []cleanup.Resource) {
	for _, namesakes := range all {
		for _, listed := range namesakes {
			resources = append(resources, cleanup.Resource(listed.kind.Kind+"."+listed.kind.Group))
		}
	}
	slices.Sort(resources)
	return slices.Compact(resources)
}

// noMembers selects for a Prune that has an empty inventory, or a mistake.
type noMembers struct{ mistake error }

func (n noMembers) Needs() (cleanup.Needs, error) { return cleanup.Needs{}, n.mistake }

func (noMembers) Select(context.Context, *cleanup.Pass) iter.Seq2[cleanup.Item, error] {
	return func(func(cleanup.Item, error) bool) {}
}
