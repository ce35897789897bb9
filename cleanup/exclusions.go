package cleanup

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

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
		spelling, err := kubeapi.ParseName(group)
		switch {
		case err != nil:
			return exclusions{}, fmt.Errorf("excluded resource: %w", err)
		case wholeGroup || withVersion:
			parsed.groups = append(parsed.groups, spelling.String())
		default:
			parsed.resources = append(parsed.resources, spelling)
		}
	}
	return parsed, nil
}

// check refuses an exclusion that names nothing, unless it names an API group that is absent or down.
func (e exclusions) check(pass *Pass) error {
	for _, spelling := range e.resources {
		switch _, err := pass.catalog().Find(spelling); {
		case pass.catalog().HasGroup(spelling.String()):
		case pass.isTypo(spelling):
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
	return e.coverGroup(resource.Group) || slices.ContainsFunc(e.resources, func(spelling kubeapi.Name) bool {
		// Matching, rather than Names, makes a pinned version exclude the resource's other versions too.
		return slices.ContainsFunc(pass.catalog().Matching(spelling), func(named *kubeapi.Resource) bool {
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
	return e.coverGroup(group) || slices.ContainsFunc(e.resources, func(spelling kubeapi.Name) bool {
		where, qualified := spelling.GroupVersion()
		return qualified && where.Group == group
	})
}
