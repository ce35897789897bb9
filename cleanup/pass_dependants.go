package cleanup

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// dependantsLifetime bounds the time from the end of a reading of dependants to a write that rests on it.
const dependantsLifetime = 5 * time.Second

// dependantsState is what passes know of dependants. Since each reading ends by itself, runs may share it too.
type dependantsState struct {
	readings  sync.Map // readingKey → *evidence[*reading]
	forbidden sync.Map // grant → the error of a list, which is not asked for again

	// The readings grow from the first namespace that is asked about, to all, to the cluster-scoped kinds, and never shrink.
	firstNamespace               atomic.Pointer[string]
	everyNamespace, wholeCluster atomic.Bool
	// emptied counts the Namespaces whose contents were read.
	emptied atomic.Int64
}

// reading is what some lists showed of dependants. It is shared, and never changes.
type reading struct {
	graph *owners.Graph
	// byHolder is for the dependants of a link.
	byHolder map[string][]*owners.Node
	// precious has a verdict for the objects that must stay, or may have to.
	precious map[types.UID]Verdict
	// gaps say what could not be read.
	gaps []error
}

// readingKey names a reading. The namespace is empty for the whole scope.
type readingKey struct {
	state                  *dependantsState
	precious               *cascadeGuard
	link                   *owners.Link
	namespace, fields      string
	complete, wholeCluster bool
}

// dependantSource is the cluster as an [owners.Source], for one walk.
type dependantSource struct {
	ctx   context.Context // an owners.Source is asked without one
	pass  *Pass
	guard *cascadeGuard
	// root is the object whose write is in question, if there is just one.
	root Item

	readings []*reading
	// emptied has the Namespaces whose contents were read. What those own is among them.
	emptied map[string]bool
}

func (d *dependantSource) read(store *sync.Map, key readingKey, gather func(context.Context) *reading) *reading {
	key.state, key.precious = d.pass.dependants, d.guard
	found, err := evidenceIn(d.ctx, d.pass, store, key, dependantsLifetime, d.root.modified, func(ctx context.Context) (*reading, error) { return gather(ctx), nil })
	if err != nil {
		found = &reading{graph: owners.NewGraph(), gaps: []error{err}}
	}
	if !slices.Contains(d.readings, found) {
		d.readings = append(d.readings, found)
	}
	return found
}

// Owning reads one namespace while the matches are all in that, and otherwise the whole scope.
func (d *dependantSource) Owning(n *owners.Node) *owners.Graph {
	p, namespaces, key := d.pass, d.pass.scope.namespaces(), readingKey{complete: d.pass.previews}
	if d.emptied[n.Namespace] || (n.Namespace == "" && p.scope.reach == namedNamespaces) {
		return nil
	}
	state := p.dependants
	state.firstNamespace.CompareAndSwap(nil, &n.Namespace)
	if n.Namespace == "" {
		state.wholeCluster.Store(true)
	}
	if n.Namespace == "" || n.Namespace != *state.firstNamespace.Load() {
		state.everyNamespace.Store(true)
	}
	if !state.everyNamespace.Load() {
		key.namespace, namespaces = n.Namespace, []string{n.Namespace}
	}
	key.wholeCluster = key.complete || state.wholeCluster.Load() // a namespaced object owns nothing cluster-scoped
	return d.read(&state.readings, key, func(ctx context.Context) *reading {
		found := d.discover(ctx)
		found.graph.Lacks = func(owner *kubeapi.Resource) bool { return !key.complete || (!owner.Namespaced && namespaces[0] != "") }
		kinds := slices.DeleteFunc(storedOnly(p.kindsIn(namespaces)), func(r *kubeapi.Resource) bool { return !r.Namespaced && !key.wholeCluster })
		for item := range d.list(ctx, found, listingsOf(kinds), namespaces) {
			if key.complete || len(item.object.GetOwnerReferences()) > 0 { // only a tree needs to know of the others
				d.add(ctx, found, item)
			}
		}
		return found
	}).graph
}

// Bound leaves out the contents of a terminating Namespace, which go whatever is written to it.
func (d *dependantSource) Bound(n *owners.Node) []*owners.Node {
	switch link := owners.LinkFrom(n.Resource); {
	case link != nil:
		return d.linked(n, link)
	case n.IsCRD() || (n.IsNamespace() && n.Deleted == nil):
		return d.contents(n)
	}
	return nil
}

func (d *dependantSource) contents(n *owners.Node) []*owners.Node {
	store := new(sync.Map)
	if d.root.ref.UID == n.UID {
		store = d.root.contents
	}
	found := d.read(store, readingKey{}, func(ctx context.Context) *reading {
		d.pass.readingContents <- struct{}{}
		defer func() { <-d.pass.readingContents }()
		found, resources, namespaces := d.kindsBeneath(ctx, n)
		for item := range d.list(ctx, found, listingsOf(resources), namespaces) {
			d.add(ctx, found, item)
		}
		return found
	})
	if n.IsNamespace() {
		if d.emptied == nil {
			d.emptied = map[string]bool{}
		}
		d.emptied[n.Name] = true
	}
	return found.graph.Contents(n.Ref)
}

func (d *dependantSource) linked(n *owners.Node, link *owners.Link) []*owners.Node {
	resource, err := d.pass.resolve(Resource(link.To))
	if err != nil || (resource.Namespaced && d.emptied[n.Namespace]) { // discovery has told of a group that is down
		return nil
	}
	key := readingKey{link: link}
	if resource.Namespaced && d.pass.scope.reach == namedNamespaces {
		key.namespace = n.Namespace
	}
	if link.Fields != nil {
		key.fields = link.Fields(n.Ref)
	}
	known := len(d.readings)
	found := d.read(&d.pass.dependants.readings, key, func(ctx context.Context) *reading {
		found := newReading()
		listing := kubeapi.Listing{Resource: resource, Fields: key.fields, Whole: link.Whole, Unstructured: link.Whole}
		for item := range d.list(ctx, found, []kubeapi.Listing{listing}, []string{key.namespace}) {
			holder := link.HolderOf(item.object)
			found.byHolder[holder] = append(found.byHolder[holder], d.add(ctx, found, item))
		}
		return found
	})
	if n.Unbound && len(found.gaps) > 0 { // it has no volume to miss
		d.readings = d.readings[:known]
	}
	return found.byHolder[link.KeyOf(n.Ref)]
}

func newReading() *reading {
	return &reading{graph: owners.NewGraph(), byHolder: map[string][]*owners.Node{}, precious: map[types.UID]Verdict{}}
}

// discover starts a reading of every kind, which must not miss one that was installed during the run.
func (d *dependantSource) discover(ctx context.Context) *reading {
	found := newReading()
	if err := d.pass.rediscover(ctx, time.Now()); err != nil {
		found.gaps = []error{err}
	}
	found.gaps = append(found.gaps, d.pass.discoveryGaps(func(string) bool { return false })...)
	return found
}

// list notes the failed lists as gaps.
func (d *dependantSource) list(ctx context.Context, into *reading, listings []kubeapi.Listing, namespaces []string) iter.Seq[Item] {
	needs, _ := d.guard.precious.Needs() // the pipeline has checked them
	for i, listing := range listings {
		listings[i].Whole = listing.Whole || slices.ContainsFunc(needs.Whole, func(name Resource) bool { return d.pass.is(name, listing.Resource) })
	}
	return func(yield func(Item) bool) {
		for item, err := range d.pass.survey(ctx, listings, namespaces) {
			switch failed, _ := errors.AsType[listError](err); {
			case err == nil && !yield(item):
				return
			case err == nil:
			case ctx.Err() == nil && d.pass.ignores(failed.listing.Resource.Group):
				d.pass.problems.warn("ignored: " + err.Error())
			default:
				into.gaps = append(into.gaps, err)
			}
		}
	}
}

func (d *dependantSource) add(ctx context.Context, into *reading, item Item) *owners.Node {
	if verdict := d.guard.judgeDependant(ctx, d.pass, item); !verdict.IsKeep() {
		into.precious[item.ref.UID] = verdict
	}
	return into.graph.Add(item.resource, item.object)
}
