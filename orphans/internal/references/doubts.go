package references

import (
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
)

// Doubt says who may need an object that is not known to be in use. The zero Doubt is none.
type Doubt struct{ Reader, Reason string }

// Assess weighs an object that is not in use. It returns the proof that the object was left behind,
// or a doubt, or neither. A proof gives way to the signs that concern this very object, and beats
// those that fit its successor just as well.
func (x *Index) Assess(item cleanup.Item) (proof string, _ Doubt) {
	if doubt := firstDoubt(item, x.doubtByReference, x.doubtByOrdinal, x.doubtByRelease); doubt != (Doubt{}) {
		return "", doubt
	}
	if proof := x.proof(item); proof != "" {
		return proof, Doubt{}
	}
	return "", firstDoubt(item,
		x.doubtByPermission, x.doubtByApplication, x.doubtByName, x.doubtBySelector,
		x.doubtByMetadata, x.doubtByType, x.doubtByWriter, x.doubtByNamespace)
}

func firstDoubt(item cleanup.Item, signs ...func(cleanup.Item) Doubt) Doubt {
	for _, sign := range signs {
		if doubt := sign(item); doubt != (Doubt{}) {
			return doubt
		}
	}
	return Doubt{}
}

func (x *Index) doubtByReference(item cleanup.Item) Doubt {
	for _, k := range keysOf(item.Resource(), placeOf(item)) {
		if weak := x.weak[k]; weak.user != nil {
			return Doubt{*weak.user, string(k.relation) + " " + *weak.user + ", " + weak.caveat}
		}
	}
	return Doubt{}
}

func (x *Index) doubtByOrdinal(item cleanup.Item) Doubt {
	if set, _ := x.statefulSetOf(item); set != "" {
		return Doubt{set, "is a claim of " + set + " outside its current replicas, and would be used again after a scale-up"}
	}
	return Doubt{}
}

func (x *Index) doubtByType(item cleanup.Item) Doubt {
	if o := x.inventory.find(item.Resource(), placeOf(item)); o != nil && o.specialType {
		return Doubt{"a program with its own type of Secret", "a program may find it by its type, which is none of Kubernetes' own"}
	}
	return Doubt{}
}

func (*Index) doubtByNamespace(item cleanup.Item) Doubt {
	return doubtInSystem(item.Ref().Namespace)
}

func doubtInSystem(namespace string) Doubt {
	if first := firstWord(namespace); first == "kube" || first == "openshift" || first == "cattle" || strings.HasSuffix(namespace, "-system") {
		return Doubt{"the platform", "it is in a system namespace, which programs read from elsewhere"}
	}
	return Doubt{}
}
