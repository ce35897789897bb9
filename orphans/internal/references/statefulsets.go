package references

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/cleanup"
)

// ordinals are the numbers of a StatefulSet's current replicas.
type ordinals struct {
	set          *string
	start, count int
}

func (u User) statefulSet(set *appsv1.StatefulSet) {
	u.template(&set.Spec.Template)
	current := ordinals{u.name, int(orZero(set.Spec.Ordinals).Start), int(ptr.Deref(set.Spec.Replicas, 1))}
	for _, claim := range set.Spec.VolumeClaimTemplates {
		series := place{u.namespace, claim.Name + "-" + set.Name + "-"}
		u.index.claimSeries[series] = append(u.index.claimSeries[series], current)
		u.claim(&claim.Spec)
	}
}

// statefulSetOf names a StatefulSet whose claims are named as this one is, or returns "". Several
// can be, since a-b-c-0 splits two ways.
func (x *Index) statefulSetOf(item cleanup.Item) (set string, current bool) {
	at := placeOf(item)
	stem := strings.TrimRight(at.name, "0123456789")
	ordinal, err := strconv.Atoi(at.name[len(stem):])
	if err != nil || item.Resource() != cleanup.PersistentVolumeClaims {
		return "", false
	}
	for _, o := range x.claimSeries[place{at.namespace, stem}] {
		if set = *o.set; ordinal >= o.start && ordinal < o.start+o.count {
			return set, true
		}
	}
	return set, false
}
