package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/cleanup/internal/stuck"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Stuck is about the objects whose deletion does not end. It needs to list every kind.
type Stuck struct {
	// Scope has the objects. Unlike a pipeline's, it covers the Namespaces that it names. Under
	// [WholeCluster] the system namespaces are diagnosed too, but only fixed if it names them.
	Scope Scope
	// TerminatingFor is how long an object must have been terminating, and a backend unavailable. It is
	// required; see [Immediately].
	TerminatingFor time.Duration
	// Finalizers are the only ones that [Stuck.Fix] removes. Nothing can prove that a controller is gone.
	Finalizers []string
}

// Diagnosis says what is stuck, and why.
type Diagnosis struct {
	// Causes is empty if nothing is stuck.
	Causes   []StuckCause
	Warnings []string
}

// StuckCause is a root cause, with all that it holds.
type StuckCause struct {
	Type CauseType `json:"type"`
	// Name is the culprit's.
	Name    string `json:"name,omitempty"`
	Problem string `json:"problem"`
	// Remedy has the least harmful way first. Command, if there is one, is for a shell.
	Remedy  string `json:"remedy"`
	Command string `json:"command,omitempty"`
	// Leak is what forcing the deletion would cost.
	Leak string `json:"leak"`
	// Fixable is true if [Stuck.Fix] would apply the remedy.
	Fixable bool          `json:"fixable"`
	Holds   []StuckObject `json:"holds"`
}

// CauseType is a sort of [StuckCause]. Later releases may add some.
type CauseType string

// The sorts of cause, which docs/teardown.md describes.
const (
	CauseAPIService        CauseType = stuck.APIService
	CauseWebhook           CauseType = stuck.Webhook
	CauseConversionWebhook CauseType = stuck.ConversionWebhook
	CausePolicy            CauseType = stuck.Policy
	CauseNamespace         CauseType = stuck.Namespace
	CauseFinalizer         CauseType = stuck.Finalizer
	CauseNode              CauseType = stuck.Node
	CauseInUse             CauseType = stuck.InUse
	CauseDependant         CauseType = stuck.Dependant
	CauseUnknown           CauseType = stuck.Unknown
)

// StuckObject is an object that is stuck.
type StuckObject struct {
	Ref
	Since time.Time `json:"since"`
	// Through is the object that the cause applies to, if that is another one.
	Through *Ref `json:"through,omitempty"`
}

// Diagnose follows each stuck object to its root causes. It only reads. With an error, the
// diagnosis has what could be found all the same.
func (s Stuck) Diagnose(ctx context.Context, cluster *Cluster) (Diagnosis, error) {
	pass, record, err := s.open(ctx, cluster)
	if err != nil {
		return Diagnosis{}, err
	}
	found := s.diagnose(ctx, pass)
	var causes []StuckCause
	for cause, holds := range found.held {
		slices.SortFunc(holds, func(a, b StuckObject) int { return a.compare(b.Ref) })
		causes = append(causes, StuckCause{CauseType(cause.Kind), cause.Name, cause.Problem, cause.Remedy, cause.Command, cause.Leak, found.fixable[cause], holds})
	}
	slices.SortFunc(causes, func(a, b StuckCause) int { return cmp.Or(len(b.Holds)-len(a.Holds), cmp.Compare(a.Problem, b.Problem)) })
	for _, finalizer := range s.Finalizers {
		if !slices.ContainsFunc(causes, func(cause StuckCause) bool { return cause.Name == finalizer }) {
			record.warn("the finalizer " + finalizer + " is not the cause of anything that is stuck")
		}
	}
	report := record.report()
	return Diagnosis{causes, report.Warnings}, cmp.Or(ctx.Err(), report.Err())
}

// Await waits until the objects are gone that only fixable causes held in an earlier diagnosis. If
// the context ends first, the error is [ErrStillTerminating].
func (s Stuck) Await(ctx context.Context, cluster *Cluster, before Diagnosis) error {
	freed := map[Ref]bool{}
	for _, cause := range before.Causes {
		for _, held := range cause.Holds {
			soFar, seen := freed[held.Ref]
			freed[held.Ref] = cause.Fixable && (soFar || !seen)
		}
	}
	maps.DeleteFunc(freed, func(_ Ref, free bool) bool { return !free })
	pass, _, err := s.open(ctx, cluster)
	for pause := firstPoll; err == nil && len(freed) > 0; pause = min(2*pause, slowestPoll) {
		if !kubeapi.Sleep(ctx, pause) {
			return fmt.Errorf("%d of the objects that were freed: %w", len(freed), ErrStillTerminating)
		}
		for found := range pass.lookUpAll(ctx, slices.Collect(maps.Keys(freed))) {
			if found.gone() {
				delete(freed, found.ref)
			}
		}
	}
	return err
}

func (s Stuck) validate() error {
	if s.TerminatingFor <= 0 {
		return errors.New("say for how long an object must have been terminating")
	}
	for _, finalizer := range s.Finalizers {
		if err := validateKey(finalizer); err != nil {
			return err
		}
	}
	return s.Scope.validate()
}

func (s Stuck) open(ctx context.Context, cluster *Cluster) (*Pass, *recorder, error) {
	if err := s.validate(); err != nil || cluster == nil {
		return nil, nil, invalid(cmp.Or(err, errors.New("there is no cluster")))
	}
	record := newRecorder(ctx, origin{}, true, nil)
	pass, err := Pipeline{Scope: s.Scope}.openPass(ctx, cluster, Needs{Lists: []Read{{Resource: AnyResource}}}, record, false, nil)
	return pass, record, err
}

// findings is a diagnosis as the fix needs it.
type findings struct {
	held    map[stuck.Cause][]StuckObject
	fixable map[stuck.Cause]bool
	// strip has the finalizers to remove from each object.
	strip map[Ref][]string
}

func (s Stuck) diagnose(ctx context.Context, pass *Pass) findings {
	inquiry := newInquiry(pass)
	if inquiry.MinAge = s.TerminatingFor; s.TerminatingFor == Immediately {
		inquiry.MinAge = -forever // the two clocks may differ
	}
	readInto(ctx, pass, inquiry, s.Scope.namespaces())
	for _, name := range s.Scope.named {
		inquiry.ReadNamespace(ctx, name)
	}
	found, explained := findings{map[stuck.Cause][]StuckObject{}, map[stuck.Cause]bool{}, map[Ref][]string{}}, map[string]bool{}
	overdue := slices.DeleteFunc(slices.Collect(inquiry.Graph.Nodes()), func(n *owners.Node) bool { return !s.isOverdue(n, inquiry.Now) })
	slices.SortFunc(overdue, func(a, b *owners.Node) int { return Ref(a.Ref).compare(Ref(b.Ref)) })
	for _, n := range overdue {
		for _, hold := range inquiry.Holds(ctx, n) {
			held, cause := StuckObject{Ref: Ref(n.Ref), Since: *n.Deleted}, hold.Cause
			if hold.At != n {
				held.Through = new(Ref(hold.At.Ref))
			} else if cause.Kind == stuck.Finalizer && slices.Contains(s.Finalizers, cause.Name) && s.mayFix(n) {
				found.strip[held.Ref], found.fixable[cause] = append(found.strip[held.Ref], cause.Name), true
			}
			found.held[cause], explained[cause.Name] = append(found.held[cause], held), true
			found.fixable[cause] = found.fixable[cause] || cause.Fix != stuck.Fix{}
		}
	}

	s.reportUnread(pass, inquiry.Unread, explained)
	return found
}

func (s Stuck) reportUnread(pass *Pass, unread map[*kubeapi.Resource]error, explained map[string]bool) {
	if err := pass.catalog().Incomplete(); err != nil {
		pass.problems.fail(err)
	}
	for _, broken := range pass.catalog().Broken() {
		pass.problems.warn(broken.Error())
	}
	hidden := 0
	for resource, err := range unread {
		if apierrors.IsForbidden(err) && s.Scope.reach == namedNamespaces && nameOf(resource) != Pods {
			hidden++
		} else if !explained[resource.String()] {
			pass.problems.fail(err)
		}
	}
	if hidden > 0 {
		pass.problems.warn(fmt.Sprintf("not seen, for lack of permission: %d of the resources, which may hold the cause", hidden))
	}
}

func (s Stuck) isOverdue(n *owners.Node, now time.Time) bool {
	place := stuck.PlaceOf(n)
	return n.Deleted != nil && (s.TerminatingFor == Immediately || now.Sub(*n.Deleted) >= s.TerminatingFor) && !s.Scope.excludes(place) &&
		(s.Scope.reach == wholeCluster || s.Scope.coversNamespace(place))
}

func (s Stuck) mayFix(n *owners.Node) bool {
	place := stuck.PlaceOf(n)
	return place == "" || s.Scope.coversNamespace(place)
}
