package references

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubesweep/kubesweep/cleanup"
)

// Wanted finds the release or application that an object is still part of. An application is looked
// for in the given namespace, which for a cluster-scoped object is that of its missing target.
func (x *Index) Wanted(item cleanup.Item, namespace string) Doubt {
	return cmp.Or(x.doubtByRelease(item), x.doubtByApplicationIn(namespace, item))
}

// onEveryProject fits the keys that a Namespace gets whatever it is for, most of them from OpenShift.
var onEveryProject = regexp.MustCompile(`^(name$|security\.openshift\.io/|openshift\.io/(sa\.scc\.|requester$|display-name$))`)

// Handled finds the signs that a program acts on an object, whatever it refers to.
func (x *Index) Handled(item cleanup.Item, namespace string) Doubt {
	expected := func(key string) bool {
		return key == corev1.LabelMetadataName || key == "kubernetes.io/ingress.class" || strings.HasPrefix(key, "pod-security.kubernetes.io/") ||
			(item.Resource() == cleanup.Namespaces && onEveryProject.MatchString(key))
	}
	return cmp.Or(doubtByKey(foreignKey(item.Object(), expected)), x.doubtByWriter(item), doubtInSystem(namespace))
}

// Named finds what gives the name of a Service, a Role or a Namespace.
func (x *Index) Named(item cleanup.Item) Doubt {
	at := place{item.Ref().Namespace, leadingWord(item.Ref().Name)}
	user := cmp.Or(x.leftovers.namedBy[at], x.leftovers.namedByCustom[place{"", at.name}])
	if item.Resource() == cleanup.Services { // as a ServiceExport is called
		user = cmp.Or(user, x.programs.customNames[placeOf(item)].name)
	}
	if item.Resource() == cleanup.Roles { // a Role is often called as its account is, and only a program can bind it
		user = cmp.Or(x.leftovers.namedByCustom[at], x.leftovers.namedByCustom[place{"", at.name}])
	}
	if user != nil {
		return Doubt{*user, "it is mentioned by " + *user}
	}
	return Doubt{}
}

// PodMaker finds what may yet start Pods that a selector fits, as an operator does between runs.
func (x *Index) PodMaker(namespace string, selector labels.Selector) Doubt {
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		key, values := requirement.Key(), requirement.Values().List()
		for _, value := range values {
			at := place{namespace, leadingWord(value)}
			if user := cmp.Or(x.programs.customNames[place{namespace, value}].name, x.leftovers.namedByCustom[at]); user != nil {
				return Doubt{*user, *user + " mentions " + value + ", and may start such Pods"}
			}
		}
		if !isBookkeeping(key) && !forPeople.MatchString(key) && !plainLabel.MatchString(key) && !oneWord.MatchString(key) {
			return Doubt{"a program that knows the label " + key, "a program may start Pods with the label " + key}
		}
		if i := slices.IndexFunc(values, controllerName.MatchString); i >= 0 && key == "app.kubernetes.io/managed-by" {
			return Doubt{values[i], values[i] + " may start such Pods"}
		}
	}
	return x.Maker(namespace)
}

// PodLabeller finds the Pods that may come to fit an object's selector, as a database's do when
// they become replicas.
func (x *Index) PodLabeller(item cleanup.Item) Doubt {
	if s := x.leftovers.selections[item.Ref().UID]; s != nil && s.relative != nil {
		return Doubt{*s.relative, *s.relative + " fits " + s.identity.String() + ", and may get the other labels as it runs"}
	}
	if labeller := x.access.labellers[item.Ref().Namespace]; labeller != "" {
		return Doubt{labeller, labeller + " may label Pods"}
	}
	return Doubt{}
}

var meshKey = regexp.MustCompile(`(?i)mesh|dataplane|sidecar\.|istio\.io/|[-/]inject(ion)?$`)

// joinsMesh reads the labels and annotations by which a Namespace or a Pod template asks for a service mesh.
func (u User) joinsMesh(namespace string, object metav1.Object) {
	for _, marks := range []map[string]string{object.GetLabels(), object.GetAnnotations()} {
		for key, value := range marks {
			// Without a domain or a dash, it is a plain label.
			if strings.ContainsAny(key, "-/") && !isBookkeeping(key) && !slices.Contains([]string{"false", "disabled", "none"}, value) && meshKey.MatchString(key) {
				note(u.index.programs.meshed, place{namespace: namespace}, u.name)
			}
		}
	}
}

// Meshed finds the sign of a service mesh, in which a Service must exist here for Pods that run elsewhere.
func (x *Index) Meshed(namespace string) Doubt {
	if user := x.programs.meshed[place{namespace: namespace}]; user != nil {
		return Doubt{"a service mesh", *user + " is in a service mesh, so its Pods may run in another cluster"}
	}
	return Doubt{}
}

// RunsAs finds the workload that waits for a binding's missing ServiceAccount or role.
func (x *Index) RunsAs(namespace, account string) Doubt {
	if a := x.programs.accountAt[place{namespace, account}]; a != nil {
		return Doubt{a.workload, a.workload + " runs as ServiceAccount " + account}
	}
	return Doubt{}
}
