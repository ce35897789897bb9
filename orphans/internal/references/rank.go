package references

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
)

var (
	// throwaway fits what people call a copy, an experiment or a dated object.
	throwaway = regexp.MustCompile(`(^|[-.])(old|bak|orig|copy|previous|before|unused|deprecated|tmp|temp|test|debug|draft|scratch|20[12]\d(\d{4})?)($|[-.])|[-.]backup$`)
	numbered  = regexp.MustCompile(`-\d+$`)
)

// Rank says how likely a doubtful object is to be litter and, if it is likely, why.
func (x *Index) Rank(item cleanup.Item, assessment Assessment) (_ cleanup.Rank, why string) {
	name, isClaim := item.Ref().Name, item.Resource() == cleanup.PersistentVolumeClaims
	found := firstDoubt(item, x.doubtByType, x.doubtBySelector, x.doubtByRelease) != Doubt{} || evidence.IsInEveryNamespace(item.Resource(), name)
	marked := firstDoubt(item, x.doubtByWriter, x.doubtByMetadata) != Doubt{}
	ofCustom := x.programs.namesake(placeOf(item), nil) != nil
	set, _ := x.statefulSetOf(item)
	_, weak := x.weakly(item)
	switch {
	case assessment.Sign != "" && !found && !marked && weak.user == nil && x.doubtByAnyMention(item) == Doubt{}:
		return cleanup.Likely, "it " + assessment.Sign
	case isClaim && set != "" && x.hasReplicas(item):
		return cleanup.Likely, "the StatefulSet runs without it"
	case isClaim && set == "" && !ofCustom && numbered.MatchString(name):
		return cleanup.Likely, "it is numbered like a StatefulSet's claim, and none fits"
	case isClaim && (found || marked) && ofCustom, !isClaim && (found || marked):
		return cleanup.Unlikely, ""
	case slices.Contains([]string{servicesMissing, roleMissing, notBound}, weak.caveat):
		return cleanup.Likely, "its only known user has no effect"
	case weak.caveat == inOtherNamespaces:
		return cleanup.Possible, ""
	case throwaway.MatchString(name):
		return cleanup.Likely, "its name suggests a copy or a trial"
	case !isClaim && (x.doubtByApplication(item) != Doubt{} || x.isCalledAsItsReader(item)): // storage is never folded on so little
		return cleanup.Unlikely, ""
	}
	return cleanup.Possible, ""
}

// isCalledAsItsReader finds such as velero-repo-credentials, in a namespace where Velero may read it.
func (x *Index) isCalledAsItsReader(item cleanup.Item) bool {
	reader := x.doubtByPermission(item).Reader
	return reader != "" && firstWord(reader[strings.LastIndexByte(reader, '/')+1:]) == firstWord(item.Ref().Name)
}

// hasReplicas reports whether a claim's StatefulSet is not just scaled to zero.
func (x *Index) hasReplicas(claim cleanup.Item) bool {
	series := place{claim.Ref().Namespace, strings.TrimRight(claim.Ref().Name, "0123456789")}
	return slices.ContainsFunc(x.claimSeries[series], func(o ordinals) bool { return o.count > 0 })
}
