package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Dismantle is the Deleter for an object with parts that no owner reference ties to it, such as the
// record of a Helm release. It runs a [Sequence] for the parts and waits for it, also in Advance; a [Watch] comes
// back instead. The object goes last, so a run that is killed finds it again.
//
// The parts are planned when the object is judged, and it stays untouched unless that plan can finish
// within the pipeline's scope. They get entries, count towards limits, and inherit the pipeline's backup,
// preview, exclusions and guard, but not the predicates of a [CascadeGuard]. The generated permissions
// can list and delete every kind in the scope. A [ServerDryRun] only plans them.
type Dismantle struct {
	// Parts is called concurrently, in a plan too. It reads what the pipeline's other stages declare.
	// With a verdict other than Match, the object stays for that reason.
	Parts func(context.Context, *Pass, Item) (Sequence, Verdict)
	// Timeout bounds the removal of one object's parts. If it is zero, the context needs a deadline.
	Timeout time.Duration
	// Deleter then deletes the object itself.
	Deleter Deleter
}

// Needs implements [Stage].
func (d Dismantle) Needs() (Needs, error) {
	needs, err := NeedsOf(d.Deleter)
	if err == nil && (d.Parts == nil || d.Timeout < 0 || needs.Deletes == "" || needs.planParts != nil) {
		err = errors.New("a Dismantle needs Parts and a Deleter that deletes, and takes neither a negative Timeout nor another Dismantle")
	}
	needs.planParts = d.plan
	return needs, err
}

// Delete implements [Deleter]. The run calls it once the parts are gone.
func (d Dismantle) Delete(ctx context.Context, target *Target) error {
	if target.pass.needs.planParts == nil {
		return errUndeclared("Dismantle")
	}
	return target.call(ctx, d.Deleter)
}

func (d Dismantle) plan(ctx context.Context, of whole) (*plannedParts, Verdict) {
	parts, verdict := d.Parts(ctx, of.pass, of.item)
	if !verdict.IsMatch() {
		return nil, verdict
	}
	parts = parts.eachPipeline(of.bequeath)
	unlogged := logr.NewContext(ctx, logr.Discard()) // or each look at the whole would log its parts as planned
	plan := parts.execute(unlogged, of.cluster, planning)
	// That plan has seen the parts in excluded namespaces. The guard must now know of the exclusions.
	if excluded := of.pass.scope.excluded; len(excluded) > 0 && parts.obstacleIn(plan).IsMatch() {
		parts = parts.eachPipeline(func(p Pipeline) Pipeline {
			p.Scope = p.Scope.Except(excluded...)
			return p
		})
		plan = parts.execute(unlogged, of.cluster, planning)
	}
	if verdict = parts.obstacleIn(plan); verdict.IsUnknown() {
		for _, err := range plan.Errors {
			if !errors.Is(err, errStepNotDone) {
				_ = of.pass.reportFailure(ctx, fmt.Errorf("%s: %s", of.item.ref, err.Error()))
			}
		}
	}
	return &plannedParts{plan: plan, remove: func(ctx context.Context, limit Limit) (*Report, error) {
		if limit.set {
			parts.Limit = limit
		}
		ctx, cancel := withTimeout(ctx, d.Timeout)
		defer cancel()
		mode := blocking
		if of.waited != nil {
			mode = advancing
		}
		done := parts.execute(ctx, of.cluster, mode)
		if obstacle := parts.obstacleIn(done); !obstacle.IsMatch() {
			return done, fmt.Errorf("%s stays: %s", of.item.ref, obstacle.Reason())
		}
		return done, d.comeBack(of, done)
	}}, verdict
}

// comeBack is for parts that were not waited for. It asks less often the longer they take, and fails after the Timeout.
func (d Dismantle) comeBack(of whole, done *Report) error {
	var left []string
	for _, entry := range done.Entries {
		if entry.Outcome == Planned || entry.Outcome == Terminating {
			left = append(left, fmt.Sprintf("%s (%s)", entry.Ref, entry.Reason))
		}
	}
	if len(left) == 0 || of.waited == nil {
		return nil
	}
	waited := of.waited()
	if waited > cmp.Or(d.Timeout, defaultRunTimeout) {
		return fmt.Errorf("%s stays, since the wait has run out for %s", of.item.ref, phrase.Some(left))
	}
	return NotYet(max(waited/4, time.Second), "waiting for %s", phrase.Some(left))
}

func (q Sequence) eachPipeline(change func(Pipeline) Pipeline) Sequence {
	changed, _ := q.Wrap(change).(Sequence)
	return changed
}

// obstacleIn is a Match if a plan or a run of the parts leaves nothing that their whole must stay for.
func (q Sequence) obstacleIn(report *Report) Verdict {
	var protected, undecided []string
	for _, entry := range report.Entries {
		skipped := slices.ContainsFunc(q.Steps, func(step Step) bool { return step.Name == entry.Step && step.Pipeline.Override.Leave }) &&
			entry.Reason != partOutOfScope && !slices.ContainsFunc(report.spared, func(own Entry) bool { return own.UID == entry.UID })
		switch described := fmt.Sprintf("%s (%s)", entry.Ref, entry.Reason); {
		case entry.Outcome == Protected && !skipped:
			protected = append(protected, described)
		case entry.Outcome == Undecided || entry.Outcome == Failed:
			undecided = append(undecided, described)
		}
	}
	switch err := report.Err(); {
	case len(protected) > 0:
		return Protect("cannot go without %s", phrase.Some(protected))
	case len(undecided) > 0:
		return Unknown("cannot go without %s", phrase.Some(undecided))
	case errors.Is(err, ErrRefused):
		return Protect("%v", err)
	case err != nil:
		return Unknown("%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return Match("")
}

// bequeath gives a step for the parts the settings of their whole.
func (w whole) bequeath(p Pipeline) Pipeline {
	if w.strict {
		p.Predicate = All(p.Predicate, CascadeGuard())
	}
	p.Predicate, p.Deleter = withinScopeOf{p.Predicate, w.pass}, savedAs{p.Deleter, w.pass.needs, w.item.ref.UID}
	p.Name, p.Workers, p.Clock, p.Preview, p.SkipCascadeGuard = w.task, w.workers, w.pass.clock, w.pass.previews, w.pass.unguarded
	p.IgnoreAPIGroups = slices.Concat(p.IgnoreAPIGroups, w.pass.ignoredGroups)
	p.OwnerKey = w.ownerKey
	own := p.Override
	p.Override.KeepMarks = marksIgnoredBy(func(key string) bool { return own.ignores(key) || w.pass.override.ignores(key) })
	p.Override.Except, p.Override.Self = nil, false
	return p
}

const partOutOfScope = "is outside the scope"

// withinScopeOf protects the parts that would go, and that the pass of their whole does not reach.
type withinScopeOf struct {
	Predicate
	whole *Pass
}

func (w withinScopeOf) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	verdict := judge(ctx, pass, w.Predicate, item)
	if verdict.IsMatch() && !w.whole.scope.covers(item) && !pass.keepMark(item).IsMatch() {
		return Protect(partOutOfScope)
	}
	return verdict
}

// savedAs has a part backed up as its whole is.
type savedAs struct {
	Deleter
	whole Needs
	uid   types.UID
}

// partSaver tells a Saver which whole a part belongs to.
type partSaver struct {
	Saver
	whole types.UID
}

func (p partSaver) Save(ctx context.Context, write Write, object Item, dependants iter.Seq2[Item, error]) error {
	write.PartOf = p.whole
	return p.Saver.Save(ctx, write, object, dependants)
}

func (s savedAs) Needs() (Needs, error) {
	needs, err := NeedsOf(s.Deleter)
	inherited := Needs{Retention: s.whole.Retention}
	for _, saver := range s.whole.Savers {
		inherited.Savers = append(inherited.Savers, partSaver{saver, s.uid})
	}
	if inherited.Retention != nil {
		inherited.Whole = []Resource{PersistentVolumes}
	}
	return needs.And(inherited), err
}
