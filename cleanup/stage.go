package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Stage is what Selectors, Predicates and Deleters have in common.
type Stage interface {
	// Needs validates the stage and says what it reads and writes. It contacts no cluster.
	Needs() (Needs, error)
}

// Selector finds the candidates.
type Selector interface {
	Stage
	// Select yields items, and may go on after yielding an error. It can be called again, with a
	// new Pass, to re-read objects that changed before they could be written.
	Select(context.Context, *Pass) iter.Seq2[Item, error]
}

// Predicate decides about one candidate.
type Predicate interface {
	Stage
	// Judge is called concurrently, and must not change the item's object.
	Judge(context.Context, *Pass, Item) Verdict
}

// Deleter acts on one object that matched: it deletes it, patches it, or both.
type Deleter interface {
	Stage
	// Delete is called concurrently, and never by Plan. It is called again, after a new verdict,
	// if a write conflicts: see [SideEffect] for what must not be repeated.
	Delete(context.Context, *Target) error
}

// Saver keeps a copy of what a write is about to change or take. Package backup has one.
type Saver interface {
	// Foresee is asked about each match, in a dry run too. The error says why saving would fail. A
	// verdict other than Match keeps the object, and a Match's reason is added to its entry.
	Foresee(item Item, deletes bool, dependants []Ref) (Verdict, error)
	// Save is called concurrently, ahead of each real write but a warning's. It gets the object as it
	// was judged, and those of its dependants that it has not had yet, all with spec and status.
	// If it fails, the write is not sent.
	Save(ctx context.Context, write Write, object Item, dependants iter.Seq2[Item, error]) error
	// Cancel follows a Save whose write was surely not made.
	Cancel(write Write, object Item)
}

// Needs is what a stage reads and writes. The pipeline's permissions are generated from it, and
// a [Pass] or [Target] refuses whatever it does not declare.
type Needs struct {
	// Selects is what a Selector yields. It may be listed, and written by the Deleter.
	Selects []Read
	// Lists and Gets are the evidence that a stage reads with [Pass.List] and [Pass.Get].
	Lists, Gets []Read
	// OptionalLists are lists that a stage can do without. They add nothing to the permissions, and
	// one that is forbidden is no failure of the run.
	OptionalLists []Read
	// Whole names the resources whose candidates must come with spec and status. It may hold
	// [AnyResource]. Other candidates are read as metadata only.
	Whole []Resource

	// Deletes is the cascade that a Deleter deletes with, or empty if it does not delete.
	Deletes Cascade
	// Patches is true for a Deleter that patches, and Evicts for one that evicts Pods.
	Patches, Evicts bool
	// RemovesFinalizers is true if a patch may end a deletion, which then takes dependants along.
	RemovesFinalizers bool
	// Acts is true for a Deleter with work elsewhere than on the object, as a [SideEffect] has. If it
	// then writes nothing, the outcome is [Handled].
	Acts bool
	// Subresources are those that a Deleter patches, such as "scale" or "status".
	Subresources []string
	// Applies, if set, matches the objects that a Deleter has work on. The others are kept, so
	// that a plan does not list them.
	Applies Predicate

	// ServerDryRun, Warn, Savers and Retention hold for every write of the run, however deep the Deleter
	// is that declares them. So a Deleter that wraps another must return that one's needs too.
	ServerDryRun bool
	Warn         *Warn
	Savers       []Saver
	Retention    *Retention

	// compared are the resources that predicates compare items with.
	compared []Resource
	// types are the Go types that predicates judge resources as.
	types []typeOf
	// views are the resources that only predicates see.
	views []View
	// planParts is set by a [Dismantle].
	planParts func(context.Context, whole) (*plannedParts, Verdict)
	// waits is set by [Await], and byUID by a [Delete].
	waits, byUID bool
	// ownPatches is true if the run patches objects on its own account.
	ownPatches bool
	// strict is true if a predicate or the preview must see every dependant.
	strict bool
	// scalesTo is set if the Deleter sets the replicas.
	scalesTo *int32
	// rehearse, if set, takes the Deleter's place in a server dry run. It is a value and no method,
	// so a caller's Deleter that embeds one of ours passes on ours, and is not called itself.
	rehearse func(context.Context, *Target) error
}

// NeedsOf validates stages and merges their needs, for a stage that is built from others.
func NeedsOf[S Stage](stages ...S) (Needs, error) {
	var all Needs
	for _, stage := range stages {
		if Stage(stage) == nil {
			return Needs{}, errors.New("a stage is nil")
		}
		needs, err := stage.Needs()
		if err != nil {
			return Needs{}, err
		}
		if all.Warn != nil && needs.Warn != nil {
			return Needs{}, errors.New("a pipeline takes one Warn")
		}
		if all.planParts != nil && needs.planParts != nil {
			return Needs{}, errors.New("a pipeline takes one Dismantle")
		}
		all = all.And(needs)
	}
	return all, nil
}

// And returns the needs of both.
func (n Needs) And(other Needs) Needs {
	both := Needs{
		Selects:       slices.Concat(n.Selects, other.Selects),
		Lists:         slices.Concat(n.Lists, other.Lists),
		Gets:          slices.Concat(n.Gets, other.Gets),
		OptionalLists: slices.Concat(n.OptionalLists, other.OptionalLists),
		Whole:         slices.Concat(n.Whole, other.Whole),
		Deletes:       n.Deletes, compared: slices.Concat(n.compared, other.compared),
		Patches: n.Patches || other.Patches, Evicts: n.Evicts || other.Evicts, RemovesFinalizers: n.RemovesFinalizers || other.RemovesFinalizers,
		Subresources: sortedSet(n.Subresources, other.Subresources), scalesTo: cmp.Or(n.scalesTo, other.scalesTo), strict: n.strict || other.strict,
		ServerDryRun: n.ServerDryRun || other.ServerDryRun, Warn: cmp.Or(n.Warn, other.Warn), Savers: slices.Concat(n.Savers, other.Savers),
		Retention: cmp.Or(n.Retention, other.Retention), views: slices.Concat(n.views, other.views), planParts: n.planParts,
		Acts: n.Acts || other.Acts, waits: n.waits || other.waits, byUID: n.byUID || other.byUID, types: slices.Concat(n.types, other.types),
	}
	if n.planParts == nil {
		both.planParts = other.planParts
	}
	if n.Deletes == "" || other.Deletes.takesDependants() {
		both.Deletes = other.Deletes
	}
	switch {
	case !n.writes() && !other.writes():
		if both.Applies, both.rehearse = n.Applies, n.rehearse; n.rehearse == nil {
			both.rehearse = other.rehearse
		}
	case !other.writes():
		both.Applies, both.rehearse = n.Applies, n.rehearse
	case !n.writes():
		both.Applies, both.rehearse = other.Applies, other.rehearse
	case n.Applies != nil && other.Applies != nil:
		both.Applies = Any(n.Applies, other.Applies)
	}
	return both
}

func (n Needs) writes() bool { return n.cascade() != "" || n.Patches || len(n.Subresources) > 0 }

// cascade is empty unless objects are deleted or evicted.
func (n Needs) cascade() Cascade {
	if n.Evicts && !n.Deletes.takesDependants() {
		return Background
	}
	return n.Deletes
}

func (n Needs) reads() []Read { return slices.Concat(n.Selects, n.Lists, n.Gets) }

func (n Needs) validate() error {
	for _, read := range slices.Concat(n.reads(), n.OptionalLists) {
		if err := read.validate(); err != nil {
			return err
		}
	}
	for _, subresource := range n.Subresources {
		if len(validation.IsDNS1123Label(subresource)) > 0 {
			return fmt.Errorf("%q is not a subresource such as scale or status", subresource)
		}
	}
	for _, resource := range n.Whole {
		if err := (Read{Resource: resource}).validate(); err != nil {
			return err
		}
	}
	return nil
}

// resolver finds a resource. It returns nil for one that should be passed over.
type resolver func(Read) (*kubeapi.Resource, error)

// grants lists what the needs amount to within a scope.
func (n Needs) grants(scope Scope, resolve resolver) (grants, error) {
	var all grants
	add := func(reads []Read, verbs ...string) error {
		for _, read := range reads {
			resource := &kubeapi.Resource{Group: "*", Plural: "*", Namespaced: true}
			if read.Resource != AnyResource {
				var err error
				if resource, err = resolve(read); err != nil {
					return err
				} else if resource == nil {
					continue
				}
			}
			if verbs[0] == verbSelect && !resource.Namespaced && scope.reach != wholeCluster {
				return errors.New(resource.String() + " are cluster-scoped, and a scope of namespaces does not reach them")
			}
			for _, namespace := range read.namespaces(scope, resource.Namespaced) {
				if verbs[0] == verbSelect && scope.excludes(namespace) {
					continue
				}
				for _, name := range read.Names.each() {
					for _, verb := range verbs {
						if verb == verbList && read.byName {
							verb = verbGet
						}
						all = append(all, grant{verb, resource.GroupResource(), namespace, name})
					}
					if verbs[0] != verbSelect {
						continue
					}
					if n.Warn != nil {
						all = append(all, grant{verbCreate, schema.GroupResource{Resource: "events"}, namespace, ""})
					}
					if n.Evicts && (read.Resource == AnyResource || nameOf(resource) == Pods) {
						all = append(all, grant{verbCreate, schema.GroupResource{Resource: "pods/eviction"}, namespace, name})
					}
					for _, subresource := range n.Subresources {
						all = append(all, grant{verbPatch, subresourceOf(resource, subresource), namespace, name})
					}
				}
			}
		}
		return nil
	}

	onSelected := []string{verbSelect, verbList}
	if n.Deletes != "" {
		onSelected = append(onSelected, verbDelete)
	}
	if n.Patches || n.ownPatches || n.Warn != nil {
		onSelected = append(onSelected, verbPatch)
	}
	err := cmp.Or(add(n.Selects, onSelected...), add(n.Lists, verbList), add(n.Gets, verbGet))
	return all, invalid(err)
}
