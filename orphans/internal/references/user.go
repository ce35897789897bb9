package references

import (
	"cmp"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubesweep/kubesweep/cleanup"
)

// User records the references of one object.
type User struct {
	index         *Index
	namespace     string
	name          *string // such as "Pod shop/web"
	ref           cleanup.Ref
	owned, custom bool
	labels        map[string]string
	// held, if set, takes the references until it is known whether the user itself has any effect.
	held *heldReferences
	// elsewhere are the namespaces that a custom resource gives beside the field that is being read.
	elsewhere []string
	// spec is set while a custom resource's spec is read.
	spec *spec
	// owner is the name of its first owner.
	owner string
}

// User begins an object's references.
func (x *Index) User(ref cleanup.Ref) User {
	return User{index: x, namespace: ref.Namespace, name: new(ref.String()), ref: ref}
}

// UsesIn records a reference. An empty namespace is the user's own, or all if the user has none.
func (u User) UsesIn(resource cleanup.Resource, namespace, name string) {
	if resource != "" {
		u.add(reference{key: key{uses, resource, place{cmp.Or(namespace, u.namespace), name}}})
	}
}

func (u User) uses(resource cleanup.Resource, name string) { u.UsesIn(resource, "", name) }

func (u User) mayUse(resource cleanup.Resource, namespaceGlob, nameGlob string, selector labels.Selector) {
	u.index.patterns = append(u.index.patterns, pattern{resource, cmp.Or(namespaceGlob, "*"), nameGlob, selector, u.name})
}

// reference is firm unless it has a caveat.
type reference struct {
	key
	caveat string
}

func (u User) add(r reference) {
	switch {
	case r.name == "" || u.index.firm[r.key] != nil:
	case u.held != nil:
		u.held.user, u.held.references = u.name, append(u.held.references, r)
	default:
		u.index.record(r, u.name)
	}
}

// record reports whether the reference is the first firm one of its key.
func (x *Index) record(r reference, user *string) bool {
	switch {
	case x.firm[r.key] != nil:
	case r.caveat == "":
		x.firm[r.key] = user
		return true
	case x.weak[r.key].user == nil:
		x.weak[r.key] = weakReference{user, r.caveat}
	}
	return false
}

type heldReferences struct {
	user       *string
	references []reference
}

// holding returns the user with its references held back.
func (u User) holding() User {
	u.held = &heldReferences{}
	return u
}

// release records held references, all as weak ones if there is a caveat. It returns the keys
// that have become firm.
func (x *Index) release(held *heldReferences, caveat string) (firm []key) {
	for _, r := range held.references {
		if r.caveat = cmp.Or(r.caveat, caveat); x.record(r, held.user) {
			firm = append(firm, r.key)
		}
	}
	held.references = nil
	return firm
}
