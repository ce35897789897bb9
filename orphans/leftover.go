package orphans

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/orphans/internal/references"
)

// Leftover matches the objects that have lost what they were for. Any other resource is Unknown.
//
// These are graded [cleanup.Proven]: bindings whose role or accounts are gone; autoscalers and
// Ingresses whose target is gone; webhook configurations and APIServices whose Service is gone;
// Released volumes and the local volumes of Nodes that are gone; and old Helm revisions.
//
// These are graded [cleanup.Unreferenced]: Roles that nothing binds, Services and disruption budgets
// that select no Pod or template, and empty Namespaces.
//
// An object that has an owner is kept. One that a release, a running application or a program may
// still want is kept as a [cleanup.Doubt]. It reads what [Unreferenced] does, and shares those reads.
// Objects that belong together are created one after the other, so combine it with a minimum age.
type Leftover struct {
	// MinGrade and TrustNamespace are as for [Unreferenced].
	MinGrade       cleanup.Grade
	TrustNamespace bool
	// Grace is how long a volume must have been Released, and an APIService unavailable.
	Grace time.Duration
	// IncludeVolumes lets PersistentVolumes match. Without it they are doubtful, since they hold data.
	IncludeVolumes bool
	// HelmHistory is how many of a release's newest revisions stay. If it is zero none matches, and
	// those before the last two are doubtful.
	HelmHistory int
}

// The readers of a [cleanup.Doubt] that a setting settles: IncludeVolumes, HelmHistory and TrustNamespace.
const (
	ReaderOfData     = "whoever needs its data"
	ReaderOfHistory  = "helm rollback"
	ReaderOutOfSight = references.OutOfSight
)

// check is how one resource is judged.
type check = func(inquiry, context.Context) cleanup.Verdict

// Needs implements [cleanup.Stage].
func (l Leftover) Needs() (cleanup.Needs, error) {
	if l.Grace < 0 || l.HelmHistory < 0 {
		return cleanup.Needs{}, errors.New("the grace period or the length of Helm's history is negative")
	}
	everything := []cleanup.Read{{Resource: cleanup.AnyResource, ClusterWide: true}}
	var whole []cleanup.Resource
	for _, check := range leftoverChecks {
		if check.Resource != cleanup.Secrets {
			whole = append(whole, check.Resource)
		}
	}
	return cleanup.Needs{Lists: everything, Gets: everything, Whole: whole}, validateMinGrade(l.MinGrade)
}

// Judge implements [cleanup.Predicate].
func (l Leftover) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	object, i := item.Object(), slices.IndexFunc(leftoverChecks, func(check Check) bool { return check.Resource == item.Resource() })
	switch owners := object.GetOwnerReferences(); {
	case i < 0:
		return cleanup.Unknown("is a %s, whose purpose cannot be told", item.Ref().Kind)
	case len(owners) > 0:
		return cleanup.Keep("is owned by %s %s", owners[0].Kind, owners[0].Name)
	case strings.HasPrefix(object.GetName(), "system:") || object.GetLabels()["kubernetes.io/bootstrapping"] != "":
		return cleanup.Keep("is part of Kubernetes")
	}
	return atLeast(l.MinGrade, leftoverChecks[i].leftover(inquiry{l, pass, item}, ctx))
}

// atLeast keeps a finding that is only unreferenced, unless that grade was asked for. It is still reported.
func atLeast(minimum cleanup.Grade, verdict cleanup.Verdict) cleanup.Verdict {
	if verdict.IsMatch() && verdict.Grade() == cleanup.Unreferenced && minimum != cleanup.Unreferenced {
		return cleanup.Keep("%s, but nothing proves that it was left behind", verdict.Reason()).WithGrade(cleanup.Unreferenced)
	}
	return verdict
}

// inquiry is the judging of one object.
type inquiry struct {
	Leftover
	pass *cleanup.Pass
	item cleanup.Item
}

// finding is a Match, unless there is a doubt.
func finding(grade cleanup.Grade, reason string, doubts ...references.Doubt) cleanup.Verdict {
	for _, doubt := range doubts {
		if doubt != (references.Doubt{}) {
			return cleanup.Doubt(doubt.Reader, "%s, but %s", reason, doubt.Reason).WithRank(cleanup.Possible)
		}
	}
	return cleanup.Match("%s", reason).WithGrade(grade)
}

// unlessWanted is a [finding] of an object that is not known to have lost anything. One that a
// running application still wants is plainly that application's own.
func (q inquiry) unlessWanted(index *references.Index, namespace, reason string, doubts ...references.Doubt) cleanup.Verdict {
	if wanted := index.Wanted(q.item, namespace); wanted != (references.Doubt{}) {
		return finding(cleanup.Unreferenced, reason, wanted).WithRank(cleanup.Unlikely)
	}
	return finding(cleanup.Unreferenced, reason, doubts...)
}

func unreadable(err error) cleanup.Verdict {
	return cleanup.Unknown("cannot tell whether it is needed: %v", err)
}

func (q inquiry) tooNew() cleanup.Verdict {
	return cleanup.KeepUntil(q.pass.Now().Add(time.Second), "is newer than this scan")
}

// inGrace keeps an object that entered a state too recently.
func (q inquiry) inGrace(state string, since time.Time) (cleanup.Verdict, bool) {
	due := since.Add(q.Grace)
	return cleanup.KeepUntil(due, "has not been %s for long enough", state), q.Grace > 0 && due.After(q.pass.Now())
}
