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

func (x *Index) doubtByName(item cleanup.Item) Doubt {
	if user := x.programs.namesake(placeOf(item), x.programs.names); user != nil {
		return Doubt{*user, "its name may be derived from that of " + *user}
	}
	return Doubt{}
}

// namesake finds a custom resource whose name is anywhere in this one, as in data-NAME-0, or one of
// some others with whose name it starts or ends.
func (p *programs) namesake(at place, others map[place]holder) *string {
	namespace, name := at.namespace, at.name
	starts, ends := []int{0}, []int{}
	for i, r := range name {
		if r == '-' || r == '.' {
			starts, ends = append(starts, i+1), append(ends, i)
		}
	}
	ends = append(ends, len(name))
	for i, start := range starts {
		for _, end := range slices.Backward(ends[i:]) {
			user := p.customNames[place{namespace, name[start:end]}].name
			if start == 0 || end == len(name) {
				user = cmp.Or(user, others[place{namespace, name[start:end]}].name)
			}
			if start == 0 {
				user = cmp.Or(user, p.customNames[place{"", name[:end]}].name)
			}
			if user != nil {
				return user
			}
		}
	}
	return nil
}
