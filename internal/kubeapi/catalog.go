package kubeapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	// ErrNotServed means that discovery worked and does not offer the resource.
	ErrNotServed = errors.New("not served by this cluster")
	// ErrAmbiguous means that a name stands for several resources.
	ErrAmbiguous = errors.New("ambiguous")
)

// Catalog is what a server offered at one moment. It never changes.
type Catalog struct {
	resources []*Resource // within a group, the preferred version first
	broken    map[schema.GroupVersion]error
	taken     time.Time
	// incomplete says why any resource may be missing, and checked that the CRDs were compared.
	incomplete error
	checked    bool
}

func (c *Catalog) add(group, version string, resources []metav1.APIResource) {
	for _, r := range resources {
		if !strings.Contains(r.Name, "/") {
			c.resources = append(c.resources, &Resource{
				Group: group, Version: version, Plural: r.Name, Kind: r.Kind, Namespaced: r.Namespaced,
				Aliases: append([]string{r.SingularName}, r.ShortNames...), Verbs: r.Verbs,
			})
		}
	}
}

// Preferred lists each resource once, in its preferred version.
func (c *Catalog) Preferred() []*Resource {
	return c.filter(func(*Resource) bool { return true })
}

// Matching lists every resource that the name can stand for.
func (c *Catalog) Matching(s Name) []*Resource { return c.filter(s.Names) }

func (c *Catalog) filter(wanted func(*Resource) bool) (found []*Resource) {
	seen := map[schema.GroupResource]bool{}
	for _, resource := range c.resources {
		if stored := resource.StoredAs(); wanted(resource) && !seen[stored] {
			seen[stored] = true
			found = append(found, resource)
		}
	}
	return found
}

// Find resolves a name to exactly one resource.
func (c *Catalog) Find(s Name) (*Resource, error) {
	candidates := c.Matching(s)
	var names []string
	for _, resource := range candidates {
		// The core group has no name, so a core plural is already fully qualified.
		if len(candidates) == 1 || resource.String() == s.String() {
			return resource, nil
		}
		names = append(names, resource.String())
	}
	if len(names) > 0 {
		slices.Sort(names)
		return nil, fmt.Errorf("resource %q is %w: it could be %s", s, ErrAmbiguous, strings.Join(names, " or "))
	}
	where, qualified := s.GroupVersion()
	return nil, c.missing(fmt.Sprintf("resource %q", s), func(group string) bool {
		return (!qualified && !StoresNothing(group)) || group == where.Group
	})
}

// ForKind finds the resource of a kind. An empty version stands for the preferred one.
func (c *Catalog) ForKind(kind schema.GroupVersionKind) (*Resource, error) {
	for _, r := range c.resources {
		if IsKind(kind.Kind, r.Kind) && r.Group == kind.Group && (kind.Version == "" || r.Version == kind.Version) {
			return r, nil
		}
	}
	what := strings.TrimSuffix(fmt.Sprintf("kind %s of %s", kind.Kind, kind.GroupVersion()), "/")
	return nil, c.missing(what, func(group string) bool { return group == kind.Group })
}

// missing tells "not served" from "a group that could serve it is down".
func (c *Catalog) missing(what string, couldServe func(group string) bool) error {
	if c.incomplete != nil {
		return fmt.Errorf("cannot look for %s: %w", what, c.incomplete)
	}
	for _, broken := range c.Broken() {
		if couldServe(broken.Group) {
			return fmt.Errorf("cannot look for %s: %w", what, broken)
		}
	}
	return fmt.Errorf("%s is %w", what, ErrNotServed)
}

// IsKind reports whether an owner reference names a kind. Like the garbage collector, it takes
// the exact name or the one all in lower case.
func IsKind(written, kind string) bool {
	return written == kind || (len(written) == len(kind) && written == strings.ToLower(kind))
}

// HasGroup reports whether the server knows the API group or one beneath it, working or not.
func (c *Catalog) HasGroup(group string) bool {
	return slices.ContainsFunc(c.resources, func(r *Resource) bool { return InGroup(r.Group, group) }) ||
		slices.ContainsFunc(c.Broken(), func(e *GroupError) bool { return InGroup(e.Group, group) })
}

// InGroup reports whether an API group is the parent or lies beneath it, as helm.toolkit.fluxcd.io
// does beneath fluxcd.io.
func InGroup(group, parent string) bool {
	return group == parent || strings.HasSuffix(group, "."+parent)
}

// StoresNothing reports whether an API group only computes its answers, as the metrics APIs do.
// Such a group holds nothing that could own, use or be deleted.
func StoresNothing(group string) bool { return InGroup(group, "metrics.k8s.io") }

// Incomplete says why the catalog may lack resources of any group, or returns nil.
func (c *Catalog) Incomplete() error { return c.incomplete }

func (c *Catalog) isBroken(group string) bool {
	return slices.ContainsFunc(c.Broken(), func(e *GroupError) bool { return e.Group == group })
}

// GroupError is an API group that is registered but does not answer.
type GroupError struct {
	schema.GroupVersion
	cause error
}

func (e *GroupError) Error() string {
	return fmt.Sprintf("API group %s is unavailable: %v", e.GroupVersion, e.cause)
}

// Broken lists the API groups whose resources are unknown.
func (c *Catalog) Broken() (broken []*GroupError) {
	byName := func(a, b schema.GroupVersion) int { return cmp.Compare(a.String(), b.String()) }
	for _, version := range slices.SortedFunc(maps.Keys(c.broken), byName) {
		broken = append(broken, &GroupError{version, c.broken[version]})
	}
	return broken
}
