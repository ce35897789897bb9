package cleanup

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// resolveNeeds resolves every resource that the stages name.
func (p *Pass) resolveNeeds(ctx context.Context) error {
	catalog, err := p.api.Catalog(ctx, catalogMaxAge)
	if err != nil {
		return err
	}
	p.discovered.Store(catalog)
	compared := slices.DeleteFunc(slices.Concat(p.needs.compared, p.needs.Whole), func(r Resource) bool { return r == AnyResource })
	unresolved := func(resource Resource) bool { _, err := p.resolve(resource); return err != nil }
	if slices.ContainsFunc(slices.Concat(resourcesOf(p.needs.reads()), compared), unresolved) { // AnyResource never resolves
		p.resolved.Clear()
		if err := p.rediscover(ctx, p.runBegan); err != nil {
			return err
		}
	}
	if !p.namesChecked {
		if err := p.checkNames(); err != nil {
			return invalid(err)
		}
	}
	resolve := func(read Read) (*kubeapi.Resource, error) {
		found, err := p.resolve(read.Resource)
		if errors.Is(err, kubeapi.ErrAmbiguous) {
			return nil, err
		}
		return found, nil // the read itself reports a missing resource, and the rest goes on
	}
	if p.grants, err = p.needs.grants(p.scope, resolve); err != nil {
		return err
	}
	mayList := slices.Clone(p.needs.OptionalLists)
	for _, read := range p.needs.Selects {
		if read.byName {
			read.byName = false
			mayList = append(mayList, read)
		}
	}
	p.optional, err = Needs{Lists: mayList}.grants(p.scope, resolve)
	p.optional = append(p.optional, patchVolumes()) // the run's own, for a Retention
	return err
}

func (p *Pass) catalog() *kubeapi.Catalog { return p.discovered.Load() }

func (p *Pass) rediscover(ctx context.Context, since time.Time) error {
	catalog, err := p.api.CompleteCatalog(ctx, since)
	if err == nil {
		p.discovered.Store(catalog)
	}
	return err
}

// keepDiscoveryCurrent lets evidence that was built on [Pass.Resources] see new kinds when it is renewed.
func (p *Pass) keepDiscoveryCurrent(ctx context.Context) error {
	if !p.enumerated.Load() {
		return nil
	}
	return p.reportFailure(ctx, p.rediscover(ctx, time.Now()))
}

// Discover is [Pass.Resources] after a new discovery. Evidence that must cover every kind starts
// with it, so that a kind which was installed during the run is not missed.
func (p *Pass) Discover(ctx context.Context) ([]APIResource, error) {
	if err := p.rediscover(ctx, time.Now()); err != nil {
		return nil, p.reportFailure(ctx, err)
	}
	resources, err := p.resources()
	if err != nil {
		noteFailedRead(ctx)
	}
	return resources, err
}

// Resources lists what the cluster serves, each resource once. With an error, the list lacks the
// API groups that are down, or whatever a server that is still starting has left out.
func (p *Pass) Resources() ([]APIResource, error) {
	p.enumerated.Store(true)
	return p.resources()
}

func (p *Pass) resources() (resources []APIResource, _ error) {
	for _, resource := range p.catalog().Preferred() {
		resources = append(resources, describeResource(resource))
	}
	gaps := p.discoveryGaps(func(string) bool { return false })
	for _, gap := range gaps {
		p.problems.fail(gap)
	}
	return resources, errors.Join(gaps...)
}

// discoveryGaps says why there may be more kinds than the catalog has. API groups that are
// excluded, ignored or store nothing leave no gap.
func (p *Pass) discoveryGaps(excluded func(group string) bool) (gaps []error) {
	if err := p.catalog().Incomplete(); err != nil {
		gaps = append(gaps, err)
	}
	for _, broken := range p.catalog().Broken() {
		switch {
		case excluded(broken.Group):
		case p.ignores(broken.Group):
			p.problems.warn("ignored: " + broken.Error())
		default:
			gaps = append(gaps, broken)
		}
	}
	return gaps
}

func (p *Pass) ignores(group string) bool {
	return kubeapi.StoresNothing(group) || slices.ContainsFunc(p.ignoredGroups, func(pattern string) bool {
		parent, wildcard := strings.CutPrefix(pattern, "*.")
		return group == parent || (wildcard && kubeapi.InGroup(group, parent))
	})
}

// Resolve looks a resource up. The error is [ErrNotServed] only if the cluster surely lacks it.
func (p *Pass) Resolve(resource Resource) (APIResource, error) {
	return describeFound(p.resolve(resource))
}

// ResolveKind is [Pass.Resolve] for a kind in one version, as an owner reference names it.
func (p *Pass) ResolveKind(kind schema.GroupVersionKind) (APIResource, error) {
	return describeFound(p.catalog().ForKind(kind))
}

func (p *Pass) resolve(resource Resource) (*kubeapi.Resource, error) {
	cached, _ := p.resolved.Load(resource)
	if found, ok := cached.(*kubeapi.Resource); ok {
		return found, nil
	}
	if view, isView := p.needs.viewOf(resource); isView {
		return view.resource(), nil
	}
	parsed, err := resource.parse()
	if err != nil {
		return nil, err
	}
	found, err := p.catalog().Find(parsed)
	if err == nil {
		p.resolved.Store(resource, found)
	}
	return found, err
}

func (p *Pass) resolveRead(read Read) (*kubeapi.Resource, error) {
	if err := read.validate(); err != nil {
		return nil, err
	}
	return p.resolve(read.Resource)
}

// is reports whether a name, valid by now, stands for the served resource.
func (p *Pass) is(name Resource, served *kubeapi.Resource) bool {
	if name == AnyResource {
		return true
	}
	resource, err := p.resolve(name)
	return err == nil && resource.Plural == served.Plural && resource.Group == served.Group
}

// wantsFull reports whether candidates of a resource must come with spec and status.
func (p *Pass) wantsFull(resource *kubeapi.Resource) bool {
	return slices.ContainsFunc(p.needs.Whole, func(name Resource) bool { return p.is(name, resource) })
}

// checkNames refuses a misspelled resource in a predicate, where it could widen the run or leave
// every verdict Unknown. A selected resource that is missing is reported when it is selected.
func (p *Pass) checkNames() error {
	for _, judged := range p.needs.types {
		if resource, missing := p.resolve(judged.resource); missing == nil {
			if err := resource.Check(judged.sample); err != nil {
				return err
			}
		}
	}
	selected := resourcesOf(p.needs.Selects)
	for _, resource := range slices.Concat(p.needs.compared, p.needs.Whole) {
		name, invalidName := resource.parse()
		switch _, err := p.resolve(resource); {
		case invalidName != nil || err == nil || slices.Contains(selected, resource): // AnyResource is no name
		case errors.Is(err, kubeapi.ErrAmbiguous) || p.isTypo(name):
			return err
		default:
			p.problems.warn(err.Error())
		}
	}
	// A stage may read a resource that only some clusters have, but then it names the API group.
	for _, resource := range resourcesOf(slices.Concat(p.needs.Lists, p.needs.Gets)) {
		name, invalidName := resource.parse()
		if _, qualified := name.GroupVersion(); invalidName == nil && !qualified && !p.ignoreMissing && !slices.Contains(selected, resource) {
			if _, err := p.resolve(resource); errors.Is(err, ErrNotServed) {
				return err
			}
		}
	}
	return nil
}

// notServed returns an error for each of some reads whose resource the cluster surely lacks.
func (p *Pass) notServed(reads ...[]Read) (errs []error) {
	for _, resource := range resourcesOf(slices.DeleteFunc(slices.Concat(reads...), func(read Read) bool { return read.IfServed })) {
		if _, err := p.resolve(resource); errors.Is(err, ErrNotServed) {
			errs = append(errs, err)
		}
	}
	return errs
}

func resourcesOf(reads []Read) (resources []Resource) {
	for _, read := range reads {
		resources = append(resources, read.Resource)
	}
	return resources
}

// isTypo reports whether a name resolves to nothing, and an absent or broken API group is no excuse.
// Where a name keeps objects out of a run, its misspelling would let them in.
func (p *Pass) isTypo(name kubeapi.Name) bool {
	_, err := p.catalog().Find(name)
	if err == nil || errors.Is(err, kubeapi.ErrAmbiguous) {
		return false
	}
	where, qualified := name.GroupVersion()
	return !qualified || (errors.Is(err, ErrNotServed) && p.isTypoOfGroup(where.Group))
}

// isTypoOfGroup reports whether a group cannot be an add-on's that is not installed: those have a
// dot, and are neither a served group nor the beginning of one.
func (p *Pass) isTypoOfGroup(group string) bool {
	return !strings.Contains(group, ".") ||
		slices.ContainsFunc(p.catalog().Preferred(), func(r *kubeapi.Resource) bool { return strings.HasPrefix(r.Group, group) })
}
