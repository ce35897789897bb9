package cleanup

import (
	"errors"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// checkNames refuses a misspelled resource in a predicate, where it could widen the run or leave
// every verdict Unknown. A selected resource that is missing is reported when it is selected.
func (p *Pass) checkNames() error {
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
	for _, resource := range resourcesOf(slices.Concat(reads...)) {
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
