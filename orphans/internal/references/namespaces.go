package references

import (
	"context"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
)

// contents tells what someone put into a namespace from what a platform or a tool did.
type contents struct {
	// first has an object of each namespace that counts whatever else is there.
	first map[string]cleanup.Ref
	// unsure has, by namespace, the objects that count or not depending on others.
	unsure map[string][]incidental
	// accounts has OpenShift's, which their bindings tell from a user's. applySets has those with members.
	accounts  map[place]bool
	applySets map[string]bool
}

// incidental goes with an account of OpenShift's, or is the parent of an ApplySet.
type incidental struct {
	ref               cleanup.Ref
	account, applySet string
}

func newContents() contents {
	return contents{map[string]cleanup.Ref{}, map[string][]incidental{}, map[place]bool{}, map[string]bool{}}
}

func (c *contents) add(item cleanup.Item) {
	ref, resource, labels := item.Ref(), item.Resource(), item.Object().GetLabels()
	if id := labels["applyset.kubernetes.io/part-of"]; id != "" && resource != cleanup.Namespaces {
		c.applySets[id] = true
	}
	if _, known := c.first[ref.Namespace]; known {
		return
	}
	if account := evidence.OpenShiftAccountOf(resource, ref.Name); account != "" {
		c.accounts[place{ref.Namespace, account}] = true
	}
	found := incidental{ref: ref, account: evidence.AccountOf(item)}
	if resource == cleanup.Secrets || resource == cleanup.ConfigMaps {
		found.applySet = labels["applyset.kubernetes.io/id"]
	} else if resource == cleanup.RoleBindings && ref.Name == "admin" { // a project's, for whoever asked for it
		found.account = "deployer"
	}
	_, labelled := labels[cleanup.KeepMark]
	_, annotated := item.Object().GetAnnotations()[cleanup.KeepMark]
	switch {
	case labelled || annotated:
		c.first[ref.Namespace] = ref
	case evidence.IsInEveryNamespace(resource, ref.Name) || found.account == "default":
	case found.account != "" || found.applySet != "":
		c.unsure[ref.Namespace] = append(c.unsure[ref.Namespace], found)
	default:
		c.first[ref.Namespace] = ref
	}
}

func (c *contents) of(namespace string) (cleanup.Ref, bool) {
	if ref, found := c.first[namespace]; found {
		return ref, true
	}
	for _, o := range c.unsure[namespace] {
		if c.applySets[o.applySet] || (o.applySet == "" && !c.accounts[place{namespace, o.account}]) {
			return o.ref, true
		}
	}
	return cleanup.Ref{}, false
}

// Content returns an object that someone put into a namespace, if the index has one.
func (x *Index) Content(namespace string) (cleanup.Ref, bool) {
	return x.leftovers.contents.of(namespace)
}

// LiveContent is [Index.Content] by a fresh list of every resource.
func LiveContent(ctx context.Context, pass *cleanup.Pass, namespace string) (cleanup.Ref, bool, error) {
	resources, err := pass.Resources()
	if err != nil {
		return cleanup.Ref{}, false, err
	}
	var reads []cleanup.Read
	for _, resource := range resources {
		if resource.Namespaced && resource.Stored {
			reads = append(reads, cleanup.Read{Resource: resource.Resource})
		}
	}
	seen := newContents()
	for item, err := range (&view{namespace: namespace}).listAhead(ctx, pass, reads) {
		if err != nil {
			return cleanup.Ref{}, false, err
		}
		if seen.add(item); len(seen.first) > 0 {
			break
		}
	}
	ref, found := seen.of(namespace)
	return ref, found, nil
}
