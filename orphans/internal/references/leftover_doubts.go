package references

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubesweep/kubesweep/cleanup"
)

// Wanted finds the release or application that an object is still part of. An application is looked
// for in the given namespace, which for a cluster-scoped object is that of its missing target.
func (x *Index) Wanted(item cleanup.Item, namespace string) Doubt {
	return cmp.Or(x.doubtByRelease(item), x.doubtByApplicationIn(namespace, item))
}

// Handled finds the signs that a program acts on an object, whatever it refers to.
func (x *Index) Handled(item cleanup.Item, namespace string) Doubt {
	expected := func(key string) bool {
		return key == corev1.LabelMetadataName || key == "kubernetes.io/ingress.class" || strings.HasPrefix(key, "pod-security.kubernetes.io/") ||
			(key == "name" && item.Resource() == cleanup.Namespaces)
	}
	return cmp.Or(doubtByKey(foreignKey(item.Object(), expected)), x.doubtByWriter(item), doubtInSystem(namespace))
}

// Named finds what gives the name of a Service, a Role or a Namespace.
func (x *Index) Named(item cleanup.Item) Doubt {
	at := place{item.Ref().Namespace, leadingWord(item.Ref().Name)}
	user := cmp.Or(x.leftovers.namedBy[at], x.leftovers.namedByCustom[place{"", at.name}])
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
	return x.doubtByPodStarter(namespace)
}

func (x *Index) doubtByPodStarter(namespace string) Doubt {
	if starter := x.access.starters[namespace]; starter != "" {
		return Doubt{starter, starter + " may start such Pods"}
	}
	return Doubt{}
}

// RunsAs finds the workload that waits for a missing ServiceAccount.
func (x *Index) RunsAs(namespace, account string) Doubt {
	if a := x.programs.accountAt[place{namespace, account}]; a != nil {
		return Doubt{a.workload, a.workload + " runs as that account"}
	}
	return Doubt{}
}
