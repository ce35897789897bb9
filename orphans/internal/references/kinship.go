package references

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
)

func (x *Index) doubtByApplication(item cleanup.Item) Doubt {
	return x.doubtByApplicationIn(item.Ref().Namespace, item)
}

func (x *Index) doubtByApplicationIn(namespace string, item cleanup.Item) Doubt {
	for _, application := range applicationsOf(item.Object().GetLabels()) {
		at := place{namespace, application}
		if user := cmp.Or(x.programs.applications[at].name, x.programs.names[at].workload(), x.programs.customNames[at].name); user != nil {
			return Doubt{*user, "it is labelled as part of " + application + ", as " + *user + " is"}
		}
	}
	return Doubt{}
}

// workload leaves out a Service, which often outlives its application.
func (h holder) workload() *string {
	if h.name == nil || strings.HasPrefix(*h.name, "Service ") {
		return nil
	}
	return h.name
}

// doubtByName finds a name that starts or ends with a workload's or a Service's, or that holds a
// custom resource's anywhere, as data-NAME-0 does.
func (x *Index) doubtByName(item cleanup.Item) Doubt {
	namespace, name := item.Ref().Namespace, item.Ref().Name
	starts, ends := []int{0}, []int{}
	for i, r := range name {
		if r == '-' || r == '.' {
			starts, ends = append(starts, i+1), append(ends, i)
		}
	}
	ends = append(ends, len(name))
	for i, start := range starts {
		for _, end := range slices.Backward(ends[i:]) {
			user := x.programs.customNames[place{namespace, name[start:end]}].name
			if start == 0 || end == len(name) {
				user = cmp.Or(user, x.programs.names[place{namespace, name[start:end]}].name)
			}
			if start == 0 {
				user = cmp.Or(user, x.programs.customNames[place{"", name[:end]}].name)
			}
			if user != nil {
				return Doubt{*user, "its name may be derived from that of " + *user}
			}
		}
	}
	return Doubt{}
}
