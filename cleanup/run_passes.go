package cleanup

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/cleanup/internal/self"
)

// sweep is one execution of a pipeline. Its first pass selects and judges everything. Matches that
// are still unsettled after it, because a limit held them back or their write did not go
// through, are revisited in fresh passes.
type sweep struct {
	Pipeline
	cluster *Cluster
	dryRun  bool
	plan    *Report // if set, it takes the place of the first pass

	step, rule string
	// round is set in a Watch.
	round *round
	// beforeWrite, if set, is asked before each write. Its error stops the write.
	beforeWrite func() error
	// shared is for the first pass. Later ones must see fresh evidence.
	shared *passState
	// claimed has the objects that a rule with a limit has kept from the later rules of its group.
	claimed sets.Set[types.UID]
	// sharedLimit is a sequence's limit, and earlier is what it has done so far.
	sharedLimit Limit
	earlier     *Report
	// again is true when a sequence repeats a step, and only wants to hear of what is new.
	again bool
	// includeSelf lifts self-preservation, and selfGoesLast says that a later sweep will.
	includeSelf, selfGoesLast bool
	// heir, if set, is made the objects' owner in place of their deletion.
	heir *Ref
	// kindsWereServed is true once the selected kinds were seen. One that goes later has no objects.
	namesChecked, kindsWereServed bool

	needs  Needs
	record *recorder
	pass   *Pass // the latest
	// present goes by that pass, and future is for a warning given ahead.
	present, future outlook
	approved        approvals
	self            *self.Objects
}

func (s sweep) run(ctx context.Context) *Report {
	if err := s.prepare(ctx); err != nil {
		return failedReport(s.dryRun, err)
	}
	var err error
	if s.plan != nil {
		s.adoptPlan()
	} else if err = s.nextPass(ctx); err == nil {
		s.firstPass(ctx)
	}
	return s.conclude(ctx, err)
}

func (s *sweep) prepare(ctx context.Context) (err error) {
	if s.needs, err = s.Pipeline.needs(); err != nil {
		return err
	}
	s.Scope, s.needs.ownPatches = s.Override.widen(s.Scope), s.needs.ownPatches || s.heir != nil
	if s.cluster == nil {
		return invalid(errors.New("there is no cluster"))
	}
	if !s.includeSelf && s.needs.cascade() != "" {
		s.self = self.Find(s.cluster.identity, s.cluster.api, s.Scope.namespaces())
	}
	if s.earlier == nil {
		s.earlier = newReport(s.dryRun)
	}
	s.approved = s.readApprovals()
	s.record = newRecorder(ctx, origin{s.step, s.rule, s.cluster.name}, s.dryRun || s.needs.ServerDryRun, s.Observers)
	s.record.started = s.round.discoverySince(s.record.started, s.Predicate)
	s.record.now = func() time.Time { return s.clock().Now().Add(-s.cluster.api.ClockLead()) }
	s.record.cascade, s.record.rechecksPatched, s.record.onlyWaits = s.needs.cascade(), s.needs.Applies != nil, s.needs.waits
	return nil
}

func (s *sweep) firstPass(ctx context.Context) {
	s.each(ctx, func() iter.Seq2[Item, error] { return s.Selector.Select(ctx, s.pass) }, func(item Item) {
		if !s.again || !s.wasHandled(item) {
			res := s.decide(ctx, item)
			s.accept(ctx, item, &res)
		}
	})
}

// accept records a first verdict and, unless a plan or a limit holds it back, acts on it.
func (s *sweep) accept(ctx context.Context, item Item, res *result) {
	switch {
	case s.again && res.outcome == Kept:
	case !res.verdict.IsMatch() && !res.verdict.isNotableKeep() && res.action == callDeleter:
		s.record.recordNonMatch(ctx, res)
	default:
		if res := new(*res); s.record.track(res) {
			s.act(ctx, item, res, s.dryRun || s.Limit.set || s.sharedLimit.set || (res.action == giveWarning && s.needs.Warn.Notify != nil))
		}
	}
}

// conclude does all that follows the first pass, which ended with that error.
func (s *sweep) conclude(ctx context.Context, err error) *Report {
	if err == nil {
		if err = s.checkLimits(); err != nil {
			err = refused(err)
		} else {
			s.notifyOwners(ctx)
			err = s.settlePending(ctx)
		}
	}
	if err != nil && ctx.Err() == nil {
		s.record.fail(err)
	}
	s.settleRest(ctx)
	if s.correctProtected(ctx); err == nil && s.pass != nil {
		s.reportMissedApprovals(ctx)
	}
	s.reportMissingEvidence()
	s.reportIfAllIsUnknown()
	s.record.tenancy.report(s.record)
	if ctx.Err() != nil {
		s.record.fail(tagged{fmt.Errorf("the run was cut short: %w", context.Cause(ctx)), ctx.Err()})
		if err := s.cluster.api.Outage(); err != nil {
			s.record.fail(err)
		}
	} else if s.Wait > 0 && !s.record.dryRun && !s.dryRun && err == nil && s.pass != nil {
		s.wait(ctx)
	}

	report := s.record.report()
	if s.round.annotate(report, s.rule); len(report.written)+len(s.earlier.written) > 0 {
		dropRefusals(report.Errors)
	}
	if s.Preview && s.dryRun && s.pass != nil {
		s.preview(ctx, report)
	}
	return report
}

// reportMissingEvidence fails a run that could not decide while a resource that it reads is not
// served. Otherwise a wrong name would leave every object Unknown, and look like a success.
func (s *sweep) reportMissingEvidence() {
	if s.pass == nil || len(s.record.inState(Undecided)) == 0 {
		return
	}
	for _, err := range s.pass.notServed(s.needs.Lists, s.needs.Gets) {
		if s.IgnoreMissing {
			s.record.warn(err.Error())
		} else {
			s.record.fail(err)
		}
	}
}

// reportIfAllIsUnknown fails a run that could judge nothing of what it is about.
func (s *sweep) reportIfAllIsUnknown() {
	undecided := s.record.inState(Undecided)
	if s.MustDecide && len(undecided) > 0 && !s.record.decided.Load() && !s.round.isPartial() && !s.record.hasFailed() {
		first := slices.MinFunc(undecided, func(a, b *result) int { return a.ref.compare(b.ref) })
		s.record.failWrite(Ref{}, fmt.Errorf("every candidate is unknown, as %s is: %s", first.ref, s.record.entryOf(first).Reason))
	}
}

func (s *sweep) adoptPlan() {
	for _, entry := range s.plan.Entries {
		if entry.Outcome == Planned || entry.Outcome == Terminating {
			s.record.track(&result{ref: entry.Ref, verdict: Match("was in the plan")})
		}
	}
}

func (s *sweep) nextPass(ctx context.Context) error {
	pass, err := s.openPass(ctx, s.cluster, s.needs, s.record, s.namesChecked, s.shared)
	s.shared = nil
	if err == nil {
		if s.pass, s.namesChecked = pass, true; s.step == "" { // a later step counts on this one having seen everything
			pass.tenancy = s.record.tenancy
		}
		if s.present = s.outlookOf(pass); s.needs.Warn != nil && s.needs.Warn.Ahead {
			s.future = s.outlookOf(pass.ahead(s.needs.Warn.Period))
		}
		s.kindsWereServed = s.kindsWereServed || len(pass.notServed(s.needs.Selects)) == 0
	}
	return err
}

// wasHandled includes what another step has changed, which this step must not take for new.
func (s *sweep) wasHandled(item Item) bool {
	if version, handled := s.earlier.handled[stepObject{s.step, item.ref.UID}]; handled {
		return version == "" || version == item.resourceVersion
	}
	return s.earlier.written.Has(item.ref.UID)
}
