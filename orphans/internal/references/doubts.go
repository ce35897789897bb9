package references

import (
	"cmp"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
)

// Doubt says who may need an object that is not known to be in use. The zero Doubt is none.
type Doubt struct{ Reader, Reason string }

// Assessment is what speaks for and against an object that is not known to be in use.
type Assessment struct {
	// Sign shows that it was left behind, for certain if it is Proven.
	Sign   string
	Proven bool
	Doubt  Doubt
}

// Assess weighs an object that is not in use. A proof gives way to any mention and to the signs
// that concern this very object. It beats only those that fit its successor just as well. The
// signs that say most come first.
func (x *Index) Assess(item cleanup.Item) Assessment {
	own := firstDoubt(item, x.doubtByReference, x.doubtByOrdinal, x.doubtByRelease, x.doubtByType, x.doubtBySelector, x.doubtByMetadata, x.doubtByWriter)
	if proof := x.oldGeneration(item); proof != "" {
		return Assessment{proof, true, cmp.Or(own, x.doubtByAnyMention(item))}
	}
	sign, namespace := x.certificateGone(item), item.Ref().Namespace
	if sign != "" {
		own = cmp.Or(own, x.doubtByAnyMention(item))
	}
	general := firstDoubt(item, x.doubtByApplication, x.doubtByName, x.doubtByClue, x.doubtByPermission)
	return Assessment{Sign: sign, Doubt: cmp.Or(own, general, x.doubtByOperator(namespace), doubtInSystem(namespace))}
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
	if how, weak := x.weakly(item); weak.user != nil {
		return Doubt{*weak.user, string(how) + " " + *weak.user + ", " + weak.caveat}
	}
	return Doubt{}
}

func (x *Index) weakly(item cleanup.Item) (relation, weakReference) {
	for _, k := range keysOf(item.Resource(), placeOf(item)) {
		if weak := x.weak[k]; weak.user != nil {
			return k.relation, weak
		}
	}
	return "", weakReference{}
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

func doubtInSystem(namespace string) Doubt {
	if first := firstWord(namespace); first == "kube" || first == "openshift" || first == "cattle" || strings.HasSuffix(namespace, "-system") {
		return Doubt{"the platform", "it is in a system namespace, which programs read from elsewhere"}
	}
	return Doubt{}
}
