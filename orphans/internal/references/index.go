// Package references finds out what refers to ConfigMaps, Secrets, PersistentVolumeClaims and
// ServiceAccounts, who may read one that nothing refers to, and which were provably left behind.
// Where a reference is vague, it counts for all that it could mean.
package references

import (
	"fmt"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Targets are the resources whose users an [Index] knows.
func Targets() []cleanup.Resource {
	return []cleanup.Resource{cleanup.ConfigMaps, cleanup.Secrets, cleanup.PersistentVolumeClaims, cleanup.ServiceAccounts}
}

// target maps a core kind to its resource, or to "" if it is no target.
func target(group, kind string) cleanup.Resource {
	isKind := func(known string) bool { return kubeapi.IsKind(kind, known) }
	if i := slices.IndexFunc([]string{"ConfigMap", "Secret", "PersistentVolumeClaim", "ServiceAccount"}, isKind); group == "" && i >= 0 {
		return Targets()[i]
	}
	return ""
}

// place is a name in a namespace. The empty namespace stands for all.
type place struct{ namespace, name string }

// relation is how a user stands to what a key names. It reads as the start of a reason.
type relation string

const (
	uses     relation = "is used by"
	mentions relation = "is mentioned by"
	owns     relation = "owns"       // the name is an owner's UID
	isOfType relation = "is of type" // the user is a Secret's type
)

type key struct {
	relation relation
	resource cleanup.Resource // empty for all
	place
}

// keysOf returns the keys by which an object can be referred to, the most exact first.
func keysOf(resource cleanup.Resource, at place) []key {
	anywhere := place{"", at.name}
	return []key{
		{isOfType, resource, at}, {uses, resource, at}, {uses, resource, anywhere},
		{mentions, resource, at}, {mentions, "", at}, {mentions, "", anywhere},
	}
}

func placeOf(item cleanup.Item) place { return place{item.Ref().Namespace, item.Ref().Name} }

// pattern is a reference to many objects.
type pattern struct {
	resource        cleanup.Resource // or AnyResource
	namespace, name string           // globs
	selector        labels.Selector
	user            *string
}

// weakReference leaves open whether an object is in use. The caveat says why.
type weakReference struct {
	user   *string
	caveat string
}

// Index is what one look at the cluster showed. It names one user for each reference.
type Index struct {
	firm        map[key]*string
	weak        map[key]weakReference
	patterns    []pattern
	claimSeries map[place][]ordinals // by the claims' name without its number

	inventory inventory
	access    access
	programs  programs
	releases  releases
	ingresses []ingress
	// hosts gives an Ingress that serves a host, or one that fits a wildcard.
	hosts     map[string]*string
	services  map[place]bool
	proofs    proofs
	leftovers leftovers
	clues     clues
	view      view

	referenceFields map[string]bool

	builtInKinds, customKinds int
}

// NewIndex returns an empty index.
func NewIndex() *Index {
	return &Index{
		firm: map[key]*string{}, weak: map[key]weakReference{}, claimSeries: map[place][]ordinals{}, services: map[place]bool{},
		inventory: newInventory(), access: newAccess(), programs: newPrograms(), releases: newReleases(), proofs: newProofs(), leftovers: newLeftovers(),
		clues: newClues(), referenceFields: map[string]bool{}, hosts: map[string]*string{},
	}
}

// Use says how an object is in use, or returns "".
func (x *Index) Use(item cleanup.Item) string {
	ref, resource := item.Ref(), item.Resource()
	if how := x.firmly(append(keysOf(resource, placeOf(item)), key{owns, "", place{"", string(ref.UID)}})); how != "" {
		return how
	}
	if set, current := x.statefulSetOf(item); current {
		return "is a claim of " + set
	}
	for _, p := range x.patterns {
		if (p.resource == resource || p.resource == cleanup.AnyResource) && fits(p.namespace, ref.Namespace) && fits(p.name, ref.Name) &&
			p.selector.Matches(labels.Set(item.Object().GetLabels())) {
			return "may be used by " + *p.user
		}
	}
	return ""
}

func (x *Index) firmly(keys []key) string {
	for _, k := range keys {
		if user := x.firm[k]; user != nil {
			return string(k.relation) + " " + *user
		}
	}
	return ""
}

func fits(glob, name string) bool {
	matched, _ := path.Match(glob, name) // a malformed glob has characters that no name has
	return matched
}

// Coverage says what was checked.
func (x *Index) Coverage() string {
	if x.isPartial() {
		return "what may be listed of its namespace"
	}
	return fmt.Sprintf("Pods, templates, history, ConfigMaps, storage, Ingresses or RBAC (checked %d built-in and %d custom kinds)", x.builtInKinds, x.customKinds)
}
