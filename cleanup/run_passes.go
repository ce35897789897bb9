package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/cleanup/internal/self"
	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

const (
	// maxRounds bounds how often an object whose write does not go through is judged afresh.
	maxRounds = 5
	// firstBackoff lets a cache catch up, or a server error pass, such as from a webhook that was
	// deleted a moment ago.
	firstBackoff = 50 * time.Millisecond
)

// sweep is one execution of a pipeline. Its first pass selects and judges everything. Matches that
// are still unsettled after it, because a limit held them back or their write did not go
// through, are revisited in fresh passes.
type sweep struct {
	Pipeline
	cluster *Cluster
	dryRun  bool
	plan    *Report // if set, it takes the place of the first pass

	step string
	// sharedLimit is a sequence's limit, and earlier is what it has done so far.
	sharedLimit Limit
	earlier     *Report
	// again is true when a sequence repeats a step, and only wants to hear of what is new.
	again bool
	// includeSelf lifts self-preservation, and selfGoesLast says that a later sweep will.
	includeSelf, selfGoesLast bool
	// kindsWereServed is true once the selected kinds were seen. One that goes later has no objects.
	namesChecked, kindsWereServed bool

	needs  Needs
	record *recorder
	pass   *Pass // the latest
	self   *self.Objects
}

func (s sweep) run(ctx context.Context) *Report {
	var err error
	if s.needs, err = s.Pipeline.needs(); err != nil {
		return failedReport(s.dryRun, err)
	}
	if s.cluster == nil {
		return failedReport(s.dryRun, invalid(errors.New("there is no cluster")))
	}
	if !s.includeSelf && s.needs.Deletes != "" {
		s.self = self.Find(s.cluster.identity, s.cluster.api, s.Scope.namespaces())
	}
	if s.earlier == nil {
		s.earlier = newReport(s.dryRun)
	}
	s.record = newRecorder(ctx, s.step, s.dryRun, s.Observers)
	s.record.cascade, s.record.rechecksPatched = s.needs.Deletes, s.needs.Applies != nil

	if err = s.act(ctx); err != nil && ctx.Err() == nil {
		s.record.fail(err)
	}
	s.settleRest(ctx)
	s.correctProtected(ctx)
	s.reportMissingEvidence()
	if ctx.Err() != nil {
		s.record.fail(fmt.Errorf("the run was cut short: %w", context.Cause(ctx)))
	} else if s.Wait > 0 && !s.dryRun && err == nil && s.pass != nil {
		s.wait(ctx)
	}

	report := s.record.report(s.clock().Now().Add(-s.cluster.api.ClockLead()))
	if len(report.written)+len(s.earlier.written) > 0 {
		dropRefusals(report.Errors)
	}
	if s.Preview && s.dryRun && s.pass != nil {
		preview(ctx, s.pass, report)
	}
	return report
}

func (s *sweep) act(ctx context.Context) error {
	holdBack := s.dryRun || s.Limit.set || s.sharedLimit.set
	if s.plan != nil {
		s.adoptPlan()
	} else if err := s.firstPass(ctx, holdBack); err != nil {
		return err
	}
	if err := s.checkLimits(); err != nil {
		return refused(err)
	}
	for round := 0; round < maxRounds && !s.dryRun && ctx.Err() == nil; round++ {
		pending := s.record.inState("")
		if len(pending) == 0 {
			break
		}
		if round > 0 && !kubeapi.Sleep(ctx, firstBackoff<<round) {
			break
		}
		if err := s.revisit(ctx, pending); err != nil {
			return err
		}
	}
	return nil
}

func (s *sweep) checkLimits() error {
	if !s.Limit.set && !s.sharedLimit.set {
		return nil
	}
	own := sets.New[types.UID]()
	for _, res := range slices.Concat(s.record.inState(""), s.record.inState(Planned)) {
		own.Insert(res.ref.UID)
	}
	for _, entry := range s.earlier.Entries {
		if entry.Step == s.step && s.earlier.written.Has(entry.UID) {
			own.Insert(entry.UID)
		}
	}
	return cmp.Or(s.Limit.check(len(own)), s.sharedLimit.check(len(own.Union(s.earlier.written))))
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

func (s *sweep) adoptPlan() {
	for _, entry := range s.plan.Entries {
		if entry.Outcome == Planned || entry.Outcome == Terminating {
			s.record.track(&result{ref: entry.Ref, verdict: Match("was in the plan")})
		}
	}
}

func (s *sweep) nextPass(ctx context.Context) error {
	pass, err := s.openPass(ctx, s.cluster, s.needs, s.record, s.namesChecked)
	if err == nil {
		s.pass, s.namesChecked = pass, true
		s.kindsWereServed = s.kindsWereServed || len(pass.notServed(s.needs.Selects)) == 0
	}
	return err
}

func (s *sweep) firstPass(ctx context.Context, holdBack bool) error {
	if err := s.nextPass(ctx); err != nil {
		return err
	}
	s.each(ctx, func() iter.Seq2[Item, error] { return s.Selector.Select(ctx, s.pass) }, func(item Item) {
		if s.again && s.wasHandled(item) {
			return
		}
		switch res := s.decide(ctx, item); {
		case s.again && res.outcome == Kept:
		case !res.verdict.IsMatch() && !res.verdict.isNotableKeep():
			s.record.recordNonMatch(ctx, res)
		default:
			if res := new(res); s.record.track(res) {
				s.write(ctx, item, res, holdBack)
			}
		}
	})
	return nil
}

// wasHandled includes what another step has changed, which this step must not take for new.
func (s *sweep) wasHandled(item Item) bool {
	if version, handled := s.earlier.handled[stepObject{s.step, item.ref.UID}]; handled {
		return version == "" || version == item.resourceVersion
	}
	return s.earlier.written.Has(item.ref.UID)
}

// revisit selects and judges some objects afresh, and acts on those that still match.
func (s *sweep) revisit(ctx context.Context, pending []*result) error {
	if err := s.nextPass(ctx); err != nil {
		return err
	}
	var mu sync.Mutex
	unseen := map[types.UID]*result{}
	for _, res := range pending {
		unseen[res.ref.UID] = res
	}
	selection := func() iter.Seq2[Item, error] { return reselect(ctx, s.pass, s.Selector, refsIn(unseen)) }
	if slices.ContainsFunc(pending, func(res *result) bool { return !res.expires.IsZero() && errors.Is(res.write.err, kubeapi.ErrChanged) }) {
		// Evidence takes time to gather, in which a busy object changes again. So it is gathered first.
		s.each(ctx, selection, func(item Item) {
			if unseen[item.ref.UID] != nil {
				s.judge(ctx, item)
			}
		})
	}
	complete := s.each(ctx, selection, func(item Item) {
		mu.Lock()
		res := unseen[item.ref.UID]
		delete(unseen, item.ref.UID)
		mu.Unlock()
		if res != nil {
			fresh := s.decide(ctx, item)
			fresh.write = res.write
			if s.mayHaveDeleted(res) && item.terminating() && fresh.outcome != "" {
				fresh.outcome, fresh.note = Terminating, heldBy(item)
			}
			*res = fresh
			s.write(ctx, item, res, false)
		}
	})

	for found := range s.pass.lookUpAll(ctx, refsIn(unseen)) {
		switch res := unseen[found.ref.UID]; {
		case ctx.Err() != nil:
			return nil
		case found.gone():
			s.record.settle(ctx, res, AlreadyGone, "")
		case found.err != nil:
			s.failWrite(ctx, res, found.err)
		case s.mayHaveDeleted(res) && found.item.terminating():
			s.record.settle(ctx, res, Terminating, heldBy(found.item))
		case !complete:
			s.failWrite(ctx, res, errors.New(res.ref.String()+" could not be selected again"))
		default:
			s.record.settle(ctx, res, Kept, "but it is no longer selected")
		}
	}
	return nil
}

func (s *sweep) mayHaveDeleted(res *result) bool { return res.write.uncertain && s.needs.Deletes != "" }

func refsIn(results map[types.UID]*result) (refs []Ref) {
	for _, res := range results {
		refs = append(refs, res.ref)
	}
	return refs
}

// each hands a selection to the workers, and reports whether it had no errors.
func (s *sweep) each(ctx context.Context, selection func() iter.Seq2[Item, error], work func(Item)) (complete bool) {
	complete = true
	fail := func(err error) {
		switch missing := errors.Is(err, ErrNotServed); {
		case missing && s.IgnoreMissing:
			s.record.warn(err.Error())
		case missing && s.kindsWereServed && len(s.pass.notServed(s.needs.Lists, s.needs.Gets)) == 0:
		case ctx.Err() != nil:
			complete = false
		default:
			complete = false
			s.record.fail(err)
		}
	}
	items := func(yield func(Item) bool) {
		for item, err := range selection() {
			if err == nil && item.object == nil {
				err = errors.New("the selector yielded an empty item")
			}
			if err != nil {
				fail(err)
			}
			if ctx.Err() != nil || (err == nil && !yield(item)) {
				return
			}
		}
	}
	if err := recovered("selector", func() {
		workers.ForEach(s.workers(), items, func(item Item) {
			if ctx.Err() == nil {
				work(item)
			}
		})
	}); err != nil {
		fail(err)
	}
	return complete
}

// workers are few under a rate limit, where more would only queue while their evidence ages.
func (s *sweep) workers() int {
	const queueSeconds = 4
	wanted := cmp.Or(s.Workers, defaultWorkers)
	if qps := float64(s.cluster.api.QPS()); qps > 0 {
		return int(min(float64(wanted), math.Ceil(queueSeconds*qps)))
	}
	return wanted
}

// settleRest settles the matches that were never written, or never with success.
func (s *sweep) settleRest(ctx context.Context) {
	for _, res := range s.record.inState("") {
		if res.write.err != nil {
			s.failWrite(ctx, res, res.write.err)
		} else {
			s.record.settle(ctx, res, Planned, "")
		}
	}
}
