package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/clock"

	"github.com/kubesweep/kubesweep/internal/hashset"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Pass is one read-only look at a cluster. It refuses reads that no stage declared, and puts
// every read that fails into the report. It is safe for concurrent use.
type Pass struct {
	passSettings
	api              *kubeapi.Client
	grants, optional grants
	now              func() time.Time

	discovered atomic.Pointer[kubeapi.Catalog]
	enumerated atomic.Bool // Resources was called
	confined   atomic.Bool // a list of all namespaces was forbidden
	resolved   sync.Map    // Resource → *kubeapi.Resource
	// readingContents bounds how many Namespaces and CRDs are looked into at once.
	readingContents chan struct{}
	// explains is true if the context of its predicates may have a Judgement to fill in.
	explains bool
	// cache, if set, answers for the server. Only a Keep rests on a pass that has it, or glimpses.
	cache Selector
	// glimpses are objects that may be gone by now, and that its lists have all the same.
	glimpses []Item
	*passState
}

// passState is what passes can share, if they have the same scope and ignore the same.
type passState struct {
	evidence     sync.Map // the caller's key → *evidence[T]
	readingAhead sync.Map // kubeapi.Listing → *readAhead
	dependants   *dependantsState
	// readingWhole bounds the whole objects that are read by name at once, since each takes several times its size.
	readingWhole chan struct{}

	mu       sync.Mutex
	deleting hashset.Set[types.UID]
}

func newPassState() *passState {
	const parallelWhole = 32
	return &passState{dependants: &dependantsState{}, readingWhole: make(chan struct{}, parallelWhole)}
}

// passSettings is what a pass needs to know of the run that opens it.
type passSettings struct {
	scope    Scope
	needs    Needs
	clock    clock.PassiveClock
	problems problems
	// runBegan is how old a discovery may be that has to be complete.
	runBegan      time.Time
	ignoredGroups []string
	override      Override
	tenancy       *tenancy
	// shared, if set, is the state of other passes that this one joins.
	shared        *passState
	ignoreMissing bool
	// unguarded and previews are the pipeline's SkipCascadeGuard and Preview.
	unguarded, previews bool
	// undeclaredSelection is the Selector, if its reads do not say exactly what it selects.
	undeclaredSelection Selector
	// namesChecked is true after a run's first pass: a kind that is missing later was removed, not misspelled.
	namesChecked bool
}

// problems takes what goes wrong in a pass to the report.
type problems interface {
	fail(error)
	warn(string)
}

// openPass starts a pass, and finds the mistakes in the stages' needs that take a cluster to show.
func openPass(ctx context.Context, cluster *Cluster, settings passSettings) (*Pass, error) {
	pass, began := &Pass{passSettings: settings, api: cluster.api, passState: cmp.Or(settings.shared, newPassState())}, settings.clock.Now()
	const parallelContents = 4
	pass.readingContents = make(chan struct{}, parallelContents)
	pass.now = sync.OnceValue(func() time.Time {
		const worthAWarning = 10 * time.Second
		lead := cluster.api.ClockLead()
		if lead >= worthAWarning {
			pass.problems.warn("this machine's clock is ahead of the API server's, so ages go by the server's")
		}
		return began.Add(-lead)
	})
	return pass, pass.resolveNeeds(ctx)
}

// Now is the time at which the pass began. Predicates use it in place of time.Now. If the local
// clock is ahead of the API server's, it is set back by that much.
func (p *Pass) Now() time.Time { return p.now() }

// liveNow is the present by the same clock as Now, which stands still.
func (p *Pass) liveNow() time.Time { return p.clock.Now().Add(-p.api.ClockLead()) }

// Covers reports whether the run could act on an object, as far as its [Scope] goes. Evidence may lie outside.
func (p *Pass) Covers(item Item) bool { return p.scope.covers(item) }

// OpenAPI is [Cluster.OpenAPI], which every user may read.
func (p *Pass) OpenAPI(ctx context.Context, version schema.GroupVersion) ([]byte, error) {
	return p.api.OpenAPI(ctx, version)
}

// Deleting reports whether this pass has sent a DELETE for the object. Its dependants may then
// look orphaned, although its cascade is about to take them.
func (p *Pass) Deleting(uid types.UID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.deleting.Has(uid)
}

func (p *Pass) noteDeleting(uid types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deleting.Insert(uid)
}

// List reads evidence, page by page. Keep marks and exclusions do not narrow it. It ends at its
// first error, and what came before an error proves no absence.
//
// [AnyResource] reads every resource that is [APIResource.Stored], after a new discovery.
func (p *Pass) List(ctx context.Context, read Read) iter.Seq2[Item, error] {
	if read.Resource == AnyResource {
		return p.listEveryKind(ctx, read)
	}
	if view, isView := p.needs.viewOf(read.Resource); isView {
		return view.list(ctx, p, read)
	}
	return func(yield func(Item, error) bool) {
		resource, err := p.resolveRead(read)
		if err != nil {
			yield(Item{}, p.reportFailure(ctx, err))
			return
		}
		for listing := range p.listings(read, resource) {
			for item, err := range p.listEvidence(ctx, listing) {
				if !apierrors.IsForbidden(err) || !p.isOptional(listGrant(listing)) {
					err = p.reportFailure(ctx, err)
				}
				if !yield(item, err) || err != nil {
					return
				}
			}
		}
	}
}

// Get reads one object live. It reports false only if the server says that this object does not
// exist; a missing resource is an error. A cluster-scoped resource ignores the namespace.
func (p *Pass) Get(ctx context.Context, read Read, namespace, name string) (Item, bool, error) {
	resource, err := p.resolveRead(read)
	if err != nil {
		return Item{}, false, p.reportFailure(ctx, err)
	}
	if !resource.Namespaced {
		namespace = ""
	} else if err := validateNamespace(namespace); err != nil {
		return Item{}, false, err
	}
	if err := validateName(name); err != nil {
		return Item{}, false, err
	}
	wanted := grant{verbGet, resource.GroupResource(), namespace, name}
	if err := p.permit(wanted); err != nil {
		return Item{}, false, p.reportFailure(ctx, err)
	}
	if cached, _ := p.fromCache(ctx, kubeapi.Listing{Resource: resource, Namespace: namespace, Name: name, Whole: read.Whole}); len(cached) > 0 {
		return cached[0], true, nil
	}
	object, found, err := p.api.Get(ctx, resource, namespace, name, read.Whole)
	if !found {
		return Item{}, false, p.reportFailure(ctx, p.hide(ctx, wanted, err))
	}
	return newItem(resource, object), true, nil
}

func (p *Pass) permit(wanted grant) error {
	if !p.grants.allow(wanted) && !p.optional.allow(wanted) {
		return fmt.Errorf("no stage declares in its Needs that it will %s %s there", wanted.verb, wanted.resource)
	}
	return nil
}

func (p *Pass) isOptional(wanted grant) bool {
	return p.optional.allow(wanted) && !p.grants.allow(wanted)
}

func listGrant(listing kubeapi.Listing) grant {
	return grant{verbList, listing.Resource.GroupResource(), listing.Namespace, listing.Name}
}

// listings splits a read into its list requests.
func (p *Pass) listings(read Read, resource *kubeapi.Resource) iter.Seq[kubeapi.Listing] {
	return func(yield func(kubeapi.Listing) bool) {
		for _, namespace := range read.namespaces(p.scope, resource.Namespaced) {
			for _, name := range read.Names.each() {
				if !yield(kubeapi.Listing{Resource: resource, Namespace: namespace, Name: name, Labels: read.Labels, Fields: read.Fields, Whole: read.Whole}) {
					return
				}
			}
		}
	}
}

// listEach runs one resource's listings, and goes on after an error.
func (p *Pass) listEach(ctx context.Context, listings []kubeapi.Listing) iter.Seq2[Item, error] {
	undeclared := func(listing kubeapi.Listing) bool { return p.permit(listGrant(listing)) != nil }
	return p.listTogether(ctx, listings, slices.Contains(resourcesOf(p.needs.reads()), AnyResource) && !slices.ContainsFunc(listings, undeclared), p.list)
}

// Item wraps an object that a Selector has from elsewhere, such as a cache. It must have its UID and
// resourceVersion. If it matches, its keep marks are read from the server.
func (p *Pass) Item(resource Resource, object Object) (Item, error) {
	item, err := p.checkedItem(resource, object)
	item.cached = true
	return item, err
}

func (p *Pass) checkedItem(resource Resource, object Object) (Item, error) {
	served, err := p.resolve(resource)
	if err != nil {
		return Item{}, err
	}
	if object.GetUID() == "" || object.GetResourceVersion() == "" {
		return Item{}, fmt.Errorf("%s %q has no UID and resourceVersion, so it was not read from a server", served, object.GetName())
	}
	if err := served.Check(object); err != nil {
		return Item{}, err
	}
	generic, isGeneric := object.(*unstructured.Unstructured)
	if !isGeneric {
		return newItem(served, object), nil
	}
	// Only a Go type shows a stage that the fields are another version's.
	if kind := generic.GroupVersionKind(); kind.Version != served.Version {
		return Item{}, fmt.Errorf("%s %q is of version %q, not %s: pin the version in the resource's name", served, object.GetName(), kind.Version, served.Version)
	}
	// Stages may count on a built-in kind having its own Go type.
	typed, _ := scheme.Scheme.New(served.GroupVersionKind())
	if typed, ok := typed.(Object); ok {
		err, object = runtime.DefaultUnstructuredConverter.FromUnstructured(generic.Object, typed), typed
	}
	return newItem(served, object), err
}
