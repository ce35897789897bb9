package cleanup

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Kinds selects across resources, found by discovery and read in parallel. A broken API group or
// a forbidden resource is reported, and the rest goes on. For a tenant, see [ErrHidden].
type Kinds struct {
	// Resources names what to select. [AnyResource] stands for all that can be listed and
	// deleted within the scope, but for CRDs, PersistentVolumes, their claims and Nodes: name
	// those beside it to include them.
	Resources []Resource
	// Except leaves out resources, or as "*.GROUP" an API group and those beneath it. It always wins. A name that
	// looks misspelled is an error, since it would widen the run.
	Except []Resource
	// Labels is a selector that the server applies.
	Labels string
}

// Needs implements [Stage].
func (k Kinds) Needs() (Needs, error) {
	if len(k.Resources) == 0 {
		return Needs{}, errors.New("no resources are named: use AnyResource for all of them")
	}
	if _, err := parseExclusions(k.Except); err != nil {
		return Needs{}, err
	}
	var needs Needs
	for _, resource := range k.Resources {
		needs.Selects = append(needs.Selects, Read{Resource: resource, Labels: k.Labels})
	}
	return needs, needs.validate()
}

// Select implements [Selector].
func (k Kinds) Select(ctx context.Context, pass *Pass) iter.Seq2[Item, error] {
	return k.each(ctx, pass, func(ctx context.Context, query Query) iter.Seq2[Item, error] { return query.Select(ctx, pass) })
}

func (k Kinds) reselect(ctx context.Context, pass *Pass, refs []Ref) iter.Seq2[Item, error] {
	return k.each(ctx, pass, func(ctx context.Context, query Query) iter.Seq2[Item, error] { return query.reselect(ctx, pass, refs) })
}

func (k Kinds) each(ctx context.Context, pass *Pass, selection func(context.Context, Query) iter.Seq2[Item, error]) iter.Seq2[Item, error] {
	excluded, err := k.exclusions(pass)
	if err != nil {
		return onlyError(err)
	}
	resources, errs := k.find(pass, excluded)
	return func(yield func(Item, error) bool) {
		for _, err := range errs {
			if !yield(Item{}, err) {
				return
			}
		}
		workers.Merge(ctx, resources, func(ctx context.Context, resource *kubeapi.Resource) iter.Seq2[Item, error] {
			return selection(ctx, Query{Resource: pinned(resource), Labels: k.Labels})
		})(yield)
	}
}

func (k Kinds) exclusions(pass *Pass) (exclusions, error) {
	excluded, err := parseExclusions(k.Except)
	if err != nil || pass.namesChecked {
		return excluded, err
	}
	return excluded, excluded.check(pass)
}

func pinned(r *kubeapi.Resource) Resource {
	return Resource(r.Plural + "." + r.Version + "." + r.Group)
}

func (k Kinds) find(pass *Pass, excluded exclusions) (resources []*kubeapi.Resource, errs []error) {
	add := func(resource *kubeapi.Resource) {
		same := func(other *kubeapi.Resource) bool { return other.StoredAs() == resource.StoredAs() }
		if !excluded.cover(pass, resource) && !slices.ContainsFunc(resources, same) {
			resources = append(resources, resource)
		}
	}
	for _, name := range k.Resources {
		if name == AnyResource {
			continue
		}
		if resource, err := pass.resolve(name); err != nil {
			errs = append(errs, err)
		} else {
			add(resource)
		}
	}
	if !slices.Contains(k.Resources, AnyResource) {
		return resources, errs
	}

	onlyIfNamed := []Resource{CustomResourceDefinitions, PersistentVolumes, PersistentVolumeClaims, Nodes}
	for _, resource := range pass.catalog().Preferred() {
		if resource.Supports(verbList, verbDelete) && (resource.Namespaced || pass.scope.reach == wholeCluster) &&
			!slices.Contains(onlyIfNamed, nameOf(resource)) {
			add(resource)
		}
	}
	return resources, append(errs, pass.discoveryGaps(excluded.mention)...)
}

// exclusions are the parsed entries of Kinds.Except.
type exclusions struct {
	groups    []string
	resources []kubeapi.Name
}

func parseExclusions(names []Resource) (parsed exclusions, err error) {
	for _, name := range names {
		text := strings.TrimSpace(string(name))
		group, wholeGroup := strings.CutPrefix(text, "*.")
		// "GROUP/VERSION" is how errors name a broken group, so people paste it.
		group, version, withVersion := strings.Cut(group, "/")
		if withVersion && !kubeapi.IsVersion(version) {
			return exclusions{}, fmt.Errorf("cannot exclude %q: name a resource or an API group, not an object", text)
		}
		excluded, err := kubeapi.ParseName(group)
		switch {
		case err != nil:
			return exclusions{}, fmt.Errorf("excluded resource: %w", err)
		case wholeGroup || withVersion:
			parsed.groups = append(parsed.groups, excluded.String())
		default:
			parsed.resources = append(parsed.resources, excluded)
		}
	}
	return parsed, nil
}

// check refuses an exclusion that names nothing, unless it names an API group that is absent or down.
func (e exclusions) check(pass *Pass) error {
	for _, parsed := range e.resources {
		switch _, err := pass.catalog().Find(parsed); {
		case pass.catalog().HasGroup(parsed.String()):
		case pass.isTypo(parsed):
			return fmt.Errorf("cannot exclude: %w", err)
		case errors.Is(err, ErrNotServed):
			pass.problems.warn("excluded, but " + err.Error())
		}
	}
	for _, group := range e.groups {
		if pass.catalog().HasGroup(group) {
			continue
		}
		absent := fmt.Errorf("API group %q is %w", group, ErrNotServed)
		if pass.isTypoOfGroup(group) {
			return fmt.Errorf("cannot exclude: %w", absent)
		}
		pass.problems.warn("excluded, but " + absent.Error())
	}
	return nil
}

func (e exclusions) cover(pass *Pass, resource *kubeapi.Resource) bool {
	return e.coverGroup(resource.Group) || slices.ContainsFunc(e.resources, func(parsed kubeapi.Name) bool {
		// Matching, rather than Names, makes a pinned version exclude the resource's other versions too.
		return slices.ContainsFunc(pass.catalog().Matching(parsed), func(named *kubeapi.Resource) bool {
			return named.StoredAs() == resource.StoredAs()
		})
	})
}

// coverGroup also takes a bare name for a group, since it cannot be told from a resource's.
func (e exclusions) coverGroup(group string) bool {
	return slices.ContainsFunc(e.groups, func(parent string) bool { return kubeapi.InGroup(group, parent) }) ||
		slices.ContainsFunc(e.resources, func(name kubeapi.Name) bool { return kubeapi.InGroup(group, name.String()) })
}

// mention reports whether anything of an API group is excluded. Of a broken group no more can be told.
func (e exclusions) mention(group string) bool {
	return e.coverGroup(group) || slices.ContainsFunc(e.resources, func(parsed kubeapi.Name) bool {
		where, qualified := parsed.GroupVersion()
		return qualified && where.Group == group
	})
}
