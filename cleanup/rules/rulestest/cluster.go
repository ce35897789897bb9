package rulestest

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// cluster serves the objects' kinds, and the custom resources that the rules name.
func (o *Objects) cluster(custom []cleanup.Resource) (cluster cleanuptest.Cluster, warnings []string, _ error) {
	var names []kubeapi.Name
	for _, resource := range custom {
		name, _ := kubeapi.ParseName(string(resource)) // the rules are valid
		names = append(names, name)
	}
	kinds, err := o.kinds(names)
	if err == nil {
		err = o.place(kinds)
	}
	if err != nil {
		return cluster, nil, err
	}
	served := slices.Collect(maps.Values(kinds))
	for _, name := range names {
		if slices.ContainsFunc(served, name.Names) {
			continue
		}
		empty, err := kubeapi.Guess(name)
		if err != nil {
			return cluster, nil, fmt.Errorf("the objects have no kind or CRD for %q: add its CRD, or write it as PLURAL.GROUP in the rule", name)
		}
		empty.Kind, empty.Version = empty.Plural, cmp.Or(empty.Version, "v1")
		served, warnings = append(served, empty), append(warnings, fmt.Sprintf("the objects have no kind or CRD for %s", name))
	}
	cluster.ShortNames = map[cleanup.Resource][]string{}
	for _, r := range served {
		name := cleanup.Resource(r.String())
		cluster.Resources = append(cluster.Resources, cleanup.APIResource{Resource: name, Kind: r.GroupVersionKind(), Namespaced: r.Namespaced})
		cluster.ShortNames[name] = r.Aliases
	}
	for _, object := range o.objects {
		cluster.Objects = append(cluster.Objects, object.Unstructured)
	}
	return cluster, warnings, nil
}

// kinds has a resource for each kind of object and each CRD, in the version of its objects.
func (o *Objects) kinds(names []kubeapi.Name) (map[schema.GroupKind]*kubeapi.Resource, error) {
	kinds, versions, namespaced := map[schema.GroupKind]*kubeapi.Resource{}, map[schema.GroupKind]string{}, map[schema.GroupKind]bool{}
	for _, object := range o.objects {
		kind := object.GroupVersionKind()
		if version := cmp.Or(versions[kind.GroupKind()], kind.Version); version != kind.Version {
			return nil, fmt.Errorf("%s: %s is of version %s and an earlier one of %s: only a server can convert them", object.file, object.ref(), kind.Version, version)
		}
		versions[kind.GroupKind()], namespaced[kind.GroupKind()] = kind.Version, namespaced[kind.GroupKind()] || object.GetNamespace() != ""
		if kind.Group == "apiextensions.k8s.io" && kind.Kind == "CustomResourceDefinition" {
			defined := definedBy(object.Object)
			if defined.Group == "" || defined.Kind == "" || defined.Plural == "" {
				return nil, fmt.Errorf("%s: %s needs spec.group, spec.names.kind and spec.names.plural", object.file, object.ref())
			}
			kinds[defined.GroupVersionKind().GroupKind()] = defined
		}
	}
	for kind, version := range versions {
		if kinds[kind] = cmp.Or(builtIn(kind), kinds[kind]); kinds[kind] == nil {
			kinds[kind] = &kubeapi.Resource{Group: kind.Group, Kind: kind.Kind, Plural: pluralOf(kind.WithVersion(version), names), Namespaced: namespaced[kind]}
		}
		kinds[kind].Version = version
	}
	return kinds, nil
}

// builtIn returns a copy, or nil.
func builtIn(kind schema.GroupKind) *kubeapi.Resource {
	for _, known := range kubeapi.BuiltIns() {
		if known.Group == kind.Group && known.Kind == kind.Kind {
			return new(*known)
		}
	}
	return nil
}

func definedBy(definition map[string]any) *kubeapi.Resource {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(definition, append([]string{"spec"}, path...)...)
		return value
	}
	defined := &kubeapi.Resource{Group: text("group"), Version: "v1", Kind: text("names", "kind"), Plural: text("names", "plural"), Namespaced: text("scope") != "Cluster"}
	defined.Aliases, _, _ = unstructured.NestedStringSlice(definition, "spec", "names", "shortNames")
	versions, _, _ := unstructured.NestedSlice(definition, "spec", "versions")
	for _, version := range versions {
		if fields, _ := version.(map[string]any); fields["storage"] == true {
			defined.Version = fmt.Sprint(fields["name"])
		}
	}
	return defined
}

// pluralOf prefers the plural that a rule uses, since a guess makes "gatewaies" of a Gateway.
func pluralOf(kind schema.GroupVersionKind, names []kubeapi.Name) string {
	singular := strings.ToLower(kind.Kind)
	for _, plural := range []string{singular + "s", singular + "es", strings.TrimSuffix(singular, "y") + "ies"} {
		candidate := &kubeapi.Resource{Group: kind.Group, Version: kind.Version, Plural: plural}
		if slices.ContainsFunc(names, func(name kubeapi.Name) bool { return name.Names(candidate) }) {
			return plural
		}
	}
	guess, _ := meta.UnsafeGuessKindToResource(kind)
	return guess.Resource
}

// place gives the objects their namespaces and UIDs, and drops those that are given twice.
func (o *Objects) place(kinds map[schema.GroupKind]*kubeapi.Resource) error {
	type name struct {
		kind            schema.GroupKind
		namespace, name string
	}
	byName, byUID := map[name]object{}, map[types.UID]object{}
	var placed []object
	for _, object := range o.objects {
		at := name{kind: object.GroupVersionKind().GroupKind(), name: object.GetName()}
		if kinds[at.kind].Namespaced {
			at.namespace = cmp.Or(object.GetNamespace(), o.Namespace, metav1.NamespaceDefault)
		}
		object.SetNamespace(at.namespace)
		object.SetUID(cmp.Or(object.GetUID(), types.UID(fmt.Sprint(at.kind, "/", at.namespace, "/", at.name))))
		switch first, twin := byName[at], byUID[object.GetUID()]; {
		case first.Unstructured == nil && twin.Unstructured == nil:
			byName[at], byUID[object.GetUID()], placed = object, object, append(placed, object)
		case first.Unstructured == nil && twin.GetName() == at.name && twin.GroupVersionKind().Group != at.kind.Group && object.expected == twin.expected:
			// A second API shows the same object, as one does for Events.
		case first.Unstructured == nil:
			return fmt.Errorf("%s: %s has the uid of %s: remove it, or give another", object.file, object.ref(), twin.ref())
		case first.expected != object.expected || !reflect.DeepEqual(first.Object, object.Object):
			return fmt.Errorf("%s: %s differs from an earlier one of that name in %s", object.file, object.ref(), first.file)
		}
	}
	o.objects = placed
	for _, object := range placed {
		owners := object.GetOwnerReferences()
		for i, owner := range owners {
			kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
			if found := cmp.Or(byName[name{kind, object.GetNamespace(), owner.Name}], byName[name{kind, "", owner.Name}]); found.Unstructured != nil && owner.UID == "" {
				owners[i].UID = found.GetUID()
			}
		}
		object.SetOwnerReferences(owners)
	}
	return nil
}
