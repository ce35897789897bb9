package rules

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// CheckBuiltIn is the part of [File.Check] that needs no cluster: the names and fields of Kubernetes'
// own resources. It returns the other resources that the rules name, about which it knows nothing.
func (f *File) CheckBuiltIn() (custom []cleanup.Resource, _ error) {
	p := &problems{}
	for _, r := range f.rules {
		p.source = r.origin
		for _, name := range slices.Concat(r.required(), r.excepted()) {
			if _, isBuiltIn := builtInKind(*name); isBuiltIn {
				continue
			}
			if err := misspelled(*name, r.IgnoreMissing); err != nil {
				p.at(name, "%v", err)
			} else if !slices.Contains(custom, *name) {
				custom = append(custom, *name)
			}
		}
		for _, read := range r.reads {
			for _, resource := range read.resources {
				kind, _ := builtInKind(resource)
				if goType := scheme.Scheme.AllKnownTypes()[kind]; goType != nil {
					if err := confirmGo(goType, read.field); err != nil {
						p.at(read.value, "in a %s, %v", kind.Kind, err)
					}
				}
			}
		}
	}
	return custom, p.err()
}

// builtInKind is of the version that the name pins, or else of the newest.
func builtInKind(resource cleanup.Resource) (_ schema.GroupVersionKind, isBuiltIn bool) {
	name, _ := kubeapi.ParseName(string(resource)) // Parse has checked it
	known, err := kubeapi.Guess(name)
	if err != nil || known.Kind == "" {
		return schema.GroupVersionKind{}, false
	}
	kind := schema.GroupKind{Group: known.Group, Kind: known.Kind}
	if pinned, _ := name.GroupVersion(); pinned.Version != "" && pinned.Version != kubeapi.NewestVersion(kind) {
		return kind.WithVersion(pinned.Version), scheme.Scheme.Recognizes(kind.WithVersion(pinned.Version))
	}
	return kind.WithVersion(kubeapi.NewestVersion(kind)), true
}

// misspelled is for a name that is not built in. It returns nil if that may be a custom resource, whose API group has a dot.
func misspelled(resource cleanup.Resource, mayBeNewer bool) error {
	name, _ := kubeapi.ParseName(string(resource)) // Parse has checked it
	where, qualified := name.GroupVersion()
	word, _, _ := strings.Cut(name.String(), ".")
	if strings.Contains(where.Group, ".") && !kubeapi.IsBuiltIn(where.Group) {
		return nil
	}
	// Without the plural's s and with the same first letter, routes are no roles, nor kservices services.
	meant := map[string]*kubeapi.Resource{}
	var stems []string
	for _, known := range kubeapi.BuiltIns() {
		for _, spelling := range []string{known.Plural, strings.ToLower(known.Kind)} {
			if stem := strings.TrimSuffix(spelling, "s"); word != "" && stem[0] == word[0] && meant[stem] == nil {
				meant[stem], stems = known, append(stems, stem)
			}
		}
	}
	switch nearest := meant[phrase.Closest(strings.TrimSuffix(word, "s"), stems)]; {
	case nearest != nil:
		return fmt.Errorf("%q is not a built-in resource: did you mean %q? Write a custom one as PLURAL.GROUP", resource, nearest)
	case !qualified || (mayBeNewer && kubeapi.IsBuiltIn(where.Group)):
		return nil
	}
	for kind := range scheme.Scheme.AllKnownTypes() { // such as those that are off by default
		if plural, singular := meta.UnsafeGuessKindToResource(kind); kind.Group == where.Group && (word == plural.Resource || word == singular.Resource) {
			return nil
		}
	}
	return fmt.Errorf("%q is not a built-in resource, nor in an API group that a custom one can have", resource)
}
